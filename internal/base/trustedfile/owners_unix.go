//go:build unix

package trustedfile

// CheckOwners has a task only on Windows, where any user can create the folders that a
// daemon reads. On Unix only root can create them, and may give them to whom it likes.
func CheckOwners(string) error { return nil }
