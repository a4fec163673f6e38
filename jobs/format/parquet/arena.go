package parquet

const arenaBlock = 64 << 10

// pieces are bytes in a row. One growing slice would leave several copies of a huge page behind.
type pieces [][]byte

func (p pieces) size() (n int) {
	for _, piece := range p {
		n += len(piece)
	}
	return n
}

// arena holds a row group's compressed pages. The next group uses its blocks again, which spares the
// collector a tenth of the export's time.
type arena struct {
	blocks  []*[arenaBlock]byte
	used    int
	written pieces // where Write has put its bytes
}

func (a *arena) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if a.used == len(a.blocks)*arenaBlock {
			a.blocks = append(a.blocks, new([arenaBlock]byte))
		}
		free := a.blocks[a.used/arenaBlock][a.used%arenaBlock:]
		n := copy(free, rest)
		a.written, a.used, rest = append(a.written, free[:n]), a.used+n, rest[n:]
	}
	return len(p), nil
}

// reset keeps no more blocks than a row group without a huge value can fill.
func (a *arena) reset() {
	*a = arena{blocks: append([]*[arenaBlock]byte(nil), a.blocks[:min(len(a.blocks), rowGroupBytes/arenaBlock)]...)}
}
