package filetree

import (
	"context"
	"errors"
	"io"
	"os"
)

// A Part names at most Length bytes of a file in a tree.
type Part struct {
	Path   string `json:"path"`
	Offset int64  `json:"offset,omitempty"`
	Length int64  `json:"length"`
}

// Read returns the part's bytes, which are fewer than Length at the end of the file.
func (p Part) Read(ctx context.Context, root *os.Root) (data []byte, err error) {
	err = read(ctx, root, p.Path, func(f *os.File) error {
		data, err = ReadPart(f, p.Offset, p.Length)
		return err
	})
	return data, err
}

// ReadPart returns length bytes from an offset, or as many as there are. It never returns nil
// without an error.
func ReadPart(from io.ReaderAt, offset, length int64) ([]byte, error) {
	data := make([]byte, length)
	n, err := io.NewSectionReader(from, offset, length).ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}
