package read

import (
	"context"
	"fmt"
	"strconv"

	"pgexport/jobs/source"
)

// blockspace cuts a table's rows into ranges of its pages, here called blocks, in whatever order
// they lie. A key is the number of the first block that is left out. A range of a partitioned
// table has those blocks of every partition.
type blockspace struct {
	query  Query
	blocks int // in the largest partition
}

// newBlockspace returns nil unless the source is a table whose ctid this role may read.
func newBlockspace(ctx context.Context, tx *source.Tx, query Query) (*blockspace, error) {
	if query.Relation == "" {
		return nil, nil
	}
	blocks, err := tx.Blocks(ctx, query.Relation)
	if blocks == 0 {
		return nil, err
	}
	return &blockspace{query, blocks}, nil
}

func (s *blockspace) next(_ context.Context, _ *source.Tx, after key, n int) (key, error) {
	if after != nil {
		start, err := strconv.Atoi(after[0])
		if err != nil {
			return nil, err
		}
		n += start
	}
	if n >= s.blocks {
		return nil, nil
	}
	return key{strconv.Itoa(n)}, nil
}

func (s *blockspace) selects(after, upTo key) []string {
	var bounds []string
	if after != nil {
		bounds = append(bounds, fmt.Sprintf("s.ctid OPERATOR(pg_catalog.>=) '(%s,0)'", after[0]))
	}
	if upTo != nil {
		bounds = append(bounds, fmt.Sprintf("s.ctid OPERATOR(pg_catalog.<) '(%s,0)'", upTo[0]))
	}
	return []string{s.query.Select(bounds...)}
}
