package client

import (
	"context"
	"os"
)

// CallsSending returns the indexes in Calls of the calls whose attachment is exactly this local file or
// tree. A tree must also have the same permissions and links.
func (p *Proposal) CallsSending(ctx context.Context, path string) (indexes []int, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	upload, err := Put{From: path, Recursive: info.IsDir()}.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer upload.Close()
	local, err := upload.Request.Attachment.identify()
	if err != nil {
		return nil, err
	}
	for i, call := range p.stored.Body.Calls {
		if call.Attachment != nil && *call.Attachment == *local {
			indexes = append(indexes, i)
		}
	}
	return indexes, nil
}
