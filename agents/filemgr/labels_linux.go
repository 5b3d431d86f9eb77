package filemgr

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// copyLabels copies the SELinux context and access control list of a file that is being
// replaced. Without them, the service that reads the file could lose access.
func copyLabels(to, from *os.File) error {
	value := make([]byte, 64<<10) // The kernel's limit.
	for _, name := range []string{"security.selinux", "system.posix_acl_access"} {
		n, err := unix.Fgetxattr(int(from.Fd()), name, value)
		if err != nil {
			continue // The file has none.
		}
		if err := unix.Fsetxattr(int(to.Fd()), name, value[:n], 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("keeping %s: %w", name, err)
		}
	}
	return nil
}
