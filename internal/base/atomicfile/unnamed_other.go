//go:build !linux

package atomicfile

import (
	"errors"
	"os"
)

// Only Linux can give a name to a file that was created without one.

func createUnnamed(string, string) *os.File { return nil }
func link(*os.File) error                   { return errors.ErrUnsupported }
