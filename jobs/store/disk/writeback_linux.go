package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// startWriteback has the kernel begin to write the file's dirty pages, and does
// not wait. It is only a hint: fsync reports whatever fails.
func startWriteback(file *os.File) {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}
