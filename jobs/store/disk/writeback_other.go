//go:build !linux

package disk

import "os"

func startWriteback(*os.File) {}
