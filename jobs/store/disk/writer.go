package disk

import (
	"bufio"
	"cmp"
	"context"
	"os"
	"path"

	"pgexport/jobs/store"
)

const (
	partialSuffix = ".partial"
	bufferSize    = 128 << 10
	// writebackEvery keeps the disk busy during the export, which leaves the
	// final fsync little to do.
	writebackEvery = 8 << 20
)

type writer struct {
	ctx      context.Context
	root     *os.Root
	key      string
	location string
	file     *os.File
	buffer   *bufio.Writer
	dirty    int
	finished bool
}

func (d *disk) Create(ctx context.Context, key string) (store.Writer, error) {
	location := d.Location(key)
	root, err := d.enter(ctx, key)
	if err != nil {
		return nil, store.Wrap("create", location, err)
	}
	var file *os.File
	if err = root.MkdirAll(path.Dir(key), d.dirMode()); err == nil {
		file, err = root.OpenFile(key+partialSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, d.fileMode)
	}
	if err != nil {
		return nil, store.Wrap("create", location, cmp.Or(err, root.Close()))
	}
	w := &writer{ctx: ctx, root: root, key: key, location: location, file: file, buffer: bufio.NewWriterSize(file, bufferSize)}
	if err := file.Chmod(d.fileMode); err != nil { // whatever the umask
		w.Abort()
		return nil, store.Wrap("create", location, err)
	}
	return w, nil
}

func (w *writer) usable() error {
	if w.finished {
		return store.ErrFinished
	}
	return context.Cause(w.ctx)
}

func (w *writer) Write(p []byte) (int, error) {
	if err := w.usable(); err != nil {
		return 0, store.Wrap("write", w.location, err)
	}
	n, err := w.buffer.Write(p)
	if err != nil {
		return n, store.Wrap("write", w.location, err)
	}
	if w.dirty += n; w.dirty >= writebackEvery {
		startWriteback(w.file)
		w.dirty = 0
	}
	return n, nil
}

func (w *writer) Commit() error {
	defer w.Abort()
	return store.Wrap("commit", w.location, w.publish())
}

func (w *writer) publish() error {
	if err := w.usable(); err != nil {
		return err
	}
	// An fsync can be long, so the context is asked again after it.
	if err := cmp.Or(w.buffer.Flush(), w.file.Sync(), w.file.Close(), w.usable()); err != nil {
		return err
	}
	if err := w.root.Rename(w.key+partialSuffix, w.key); err != nil {
		return err
	}
	if err := syncDirs(w.root, path.Dir(w.key)); err != nil {
		return cmp.Or(err, w.root.Remove(w.key))
	}
	return nil
}

func (w *writer) Abort() {
	if w.finished {
		return
	}
	w.finished = true
	_ = w.file.Close()
	_ = w.root.Remove(w.key + partialSuffix)
	_ = w.root.Close()
}
