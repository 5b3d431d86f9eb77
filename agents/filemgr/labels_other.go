//go:build unix && !linux

package filemgr

import "os"

// copyLabels has no labels to keep: they are Linux's.
func copyLabels(_, _ *os.File) error { return nil }
