//go:build unix && !linux

package filemgr

import "os"

// copyLabels does nothing, because only Linux has these labels.
func copyLabels(_, _ *os.File) error { return nil }
