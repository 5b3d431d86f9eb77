// Package dirowner lets a command that runs as root leave files that belong to the
// user of a service. For any other user, and on Windows, it changes nothing.
package dirowner

import "os"

// An Owner is a user other than root, with the group of that user's files.
type Owner struct{ UID, GID int }

// Give makes o the owner of files under dir, which are named relative to it. It
// follows no link out of dir, and does nothing if o is nil.
func (o *Owner) Give(dir string, names ...string) error {
	if o == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, name := range names {
		if err := root.Lchown(name, o.UID, o.GID); err != nil {
			return err
		}
	}
	return nil
}
