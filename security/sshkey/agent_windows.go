package sshkey

import (
	"context"
	"io"
	"os"
)

// dialAgent opens the named pipe on which OpenSSH for Windows runs its agent.
func dialAgent(_ context.Context, pipe string) (io.ReadWriteCloser, error) {
	return os.OpenFile(pipe, os.O_RDWR, 0)
}
