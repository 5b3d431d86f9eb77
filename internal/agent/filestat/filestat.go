// Package filestat describes a file under the names that MCollective's fstat
// function and filemgr agent use.
package filestat

import (
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// A Description is the state of one path. A symbolic link is described itself,
// and not followed.
type Description struct {
	Name    string `json:"name"`
	Output  string `json:"output"`  // "present" or "not present".
	Present int    `json:"present"` // 1 or 0.
	// Type is file, directory, symlink, socket, chardev, blockdev, fifo or unknown.
	Type string `json:"type"`
	Mode string `json:"mode"` // In octal, with the type's bits: "100644".
	Size int64  `json:"size"`
	UID  int64  `json:"uid"`
	GID  int64  `json:"gid"`
	// MD5 is empty unless the path is a readable regular file within the limit.
	MD5 string `json:"md5"`

	// Times are in UTC, as "2006-01-02 15:04:05". Ages are in seconds.
	Mtime        string `json:"mtime"`
	Ctime        string `json:"ctime"`
	Atime        string `json:"atime"`
	MtimeSeconds int64  `json:"mtime_seconds"`
	CtimeSeconds int64  `json:"ctime_seconds"`
	AtimeSeconds int64  `json:"atime_seconds"`
	MtimeAge     int64  `json:"mtime_age"`
	CtimeAge     int64  `json:"ctime_age"`
	AtimeAge     int64  `json:"atime_age"`
}

// Fields returns the JSON keys of a Description.
func Fields() []string {
	return []string{
		"name", "output", "present", "type", "mode", "size", "uid", "gid", "md5",
		"mtime", "ctime", "atime", "mtime_seconds", "ctime_seconds", "atime_seconds",
		"mtime_age", "ctime_age", "atime_age",
	}
}

// details holds the metadata that fs.FileInfo lacks, which each system stores in its
// own way.
type details struct {
	mode         uint32
	uid, gid     int64
	ctime, atime time.Time
}

// Describe looks at path, and hashes it if it is a regular file of at most
// hashLimit bytes. It opens nothing else, so a FIFO or a device cannot block it.
// An absent path is not an error.
func Describe(ctx context.Context, path string, hashLimit int64) (Description, error) {
	d := Description{Name: path, Output: "not present", Type: "unknown", Mode: "0000"}
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	more := detailsOf(info)
	d.Output, d.Present, d.Type, d.Size = "present", 1, typeName(info.Mode()), info.Size()
	d.Mode, d.UID, d.GID = fmt.Sprintf("%o", more.mode), more.uid, more.gid
	d.Mtime, d.MtimeSeconds, d.MtimeAge = forms(info.ModTime())
	d.Ctime, d.CtimeSeconds, d.CtimeAge = forms(more.ctime)
	d.Atime, d.AtimeSeconds, d.AtimeAge = forms(more.atime)
	if info.Mode().IsRegular() && info.Size() <= hashLimit {
		d.MD5, err = hash(ctx, path, info)
		if errors.Is(err, fs.ErrPermission) {
			err = nil
		}
	}
	return d, err
}

func forms(t time.Time) (text string, seconds, age int64) {
	return t.UTC().Format(time.DateTime), t.Unix(), time.Now().Unix() - t.Unix()
}

func typeName(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "symlink"
	case fs.ModeSocket:
		return "socket"
	case fs.ModeNamedPipe:
		return "fifo"
	case fs.ModeDevice:
		return "blockdev"
	case fs.ModeDevice | fs.ModeCharDevice:
		return "chardev"
	}
	return "unknown"
}

// hash returns the file's MD5. It reads no more than the size that Lstat reported,
// because files such as /proc/kmsg, where a read blocks or consumes data, report a size
// of zero.
func hash(ctx context.Context, path string, seen fs.FileInfo) (string, error) {
	sum := md5.New()
	if seen.Size() == 0 {
		return hex.EncodeToString(sum.Sum(nil)), nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !opened.Mode().IsRegular() || !os.SameFile(seen, opened) {
		return "", errors.Join(fmt.Errorf("%s was replaced while it was being looked at", path), err)
	}
	defer context.AfterFunc(ctx, func() { f.Close() })()
	if _, err := io.Copy(sum, io.LimitReader(f, seen.Size())); err != nil {
		return "", errors.Join(ctx.Err(), err)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}
