// Package trustedfile reads files that grant access, such as lists of keys, and checks
// that other accounts cannot have changed them.
package trustedfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"

	"example.org/muster/internal/base/atomicfile"
	"example.org/muster/internal/base/textfile"
)

// A File is the content of a regular file, with the metadata that it had when it was read.
type File struct {
	Path string
	Data []byte
	info fs.FileInfo
}

// A User is an account that may own a file, beside root and this process's account.
type User struct {
	UID int
	// Home is where the check of the folders above the file stops.
	Home string
}

// Open reads a regular file of at most [textfile.MaxSize] bytes. Call one of the Check
// methods before trusting what it holds.
func Open(path string) (*File, error) {
	// The file may be a user's own, and a FIFO there must not block the reader.
	f, err := os.OpenFile(path, os.O_RDONLY|nonblocking, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	data, err := io.ReadAll(io.LimitReader(f, textfile.MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > textfile.MaxSize {
		return nil, fmt.Errorf("%s: %w", path, textfile.ErrTooLarge)
	}
	return &File{Path: path, Data: data, info: info}, nil
}

// Check opens a file and applies [File.CheckStrict] to it, with no user.
func Check(path string) error {
	f, err := Open(path)
	if err != nil {
		return err
	}
	return f.CheckStrict(nil)
}

// RestrictOwn creates a directory if necessary, and shuts other accounts out of it. It
// refuses a directory that fails [CheckOwners], since no ACL would shut that owner out.
func RestrictOwn(dir string) error {
	if err := CheckOwners(dir); err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := atomicfile.Restrict(dir); err != nil {
		return err
	}
	// Until it was restricted, another user could create the directory, or add to it.
	return CheckOwners(dir)
}
