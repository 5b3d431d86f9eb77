//go:build !linux

package atomicfile

import "os"

func startWriteback(*os.File) {}
