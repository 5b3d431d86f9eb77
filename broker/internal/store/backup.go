package store

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// A backup is a gzipped file of JSON lines. The first line gives the version. Each
// bucket has a line with its name, followed by a line for each entry. The last line
// marks the end.
const backupVersion = 1

type line struct {
	Version int    `json:"muster_backup,omitempty"`
	Bucket  string `json:"bucket,omitempty"`
	Format  int    `json:"format,omitempty"`
	Key     string `json:"key,omitempty"`
	Value   []byte `json:"value,omitempty"`
	End     bool   `json:"end,omitempty"`
}

// Backup writes every bucket that exists, declared or not, and returns the number
// of entries. The store need not be open. Writes may continue meanwhile; the backup
// contains every write that finished before it started.
func (s *Store) Backup(ctx context.Context, w io.Writer) (entries int, err error) {
	var streams []*stream
	err = s.withRetry(ctx, func(ctx context.Context) (err error) {
		streams, err = s.listStreams(ctx)
		return err
	})
	if err != nil {
		return 0, err
	}
	// Buckets are sorted by name, so that jobs are restored before the queues that
	// refer to them.
	slices.SortFunc(streams, func(a, b *stream) int { return strings.Compare(a.Name, b.Name) })
	zip, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // The level is valid.
	out := json.NewEncoder(zip)
	failed := out.Encode(line{Version: backupVersion})
	for _, st := range streams {
		if failed != nil {
			break
		}
		failed = out.Encode(line{Bucket: st.Name, Format: st.Format})
		err := st.scan(ctx, ">", 0, func(e Entry[[]byte]) bool {
			if failed == nil && !e.Deleted {
				failed = out.Encode(line{Key: e.Key, Value: e.Value})
				entries++
			}
			return failed == nil
		})
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return 0, err
		}
	}
	if failed != nil {
		return 0, failed
	}
	return entries, errors.Join(out.Encode(line{End: true}), zip.Close())
}

// listStreams returns every bucket that exists. It does not use nats.go's listing,
// which silently leaves out a stream whose leader did not answer in time.
func (s *Store) listStreams(ctx context.Context) ([]*stream, error) {
	reply, err := s.nc.RequestWithContext(ctx, "$JS.API.STREAM.LIST", nil)
	if err != nil {
		return nil, err
	}
	var list struct {
		Error   *jetstream.APIError    `json:"error"`
		Total   int                    `json:"total"`
		Streams []jetstream.StreamInfo `json:"streams"`
		Missing []string               `json:"missing"`
	}
	if err := json.Unmarshal(reply.Data, &list); err != nil {
		return nil, err
	}
	if list.Error != nil {
		return nil, list.Error
	}
	if len(list.Missing) > 0 || len(list.Streams) < list.Total {
		return nil, fmt.Errorf("some buckets have no leader: %w", jetstream.ErrNoStreamResponse)
	}
	streams := make([]*stream, len(list.Streams))
	for i, info := range list.Streams {
		format, _ := strconv.Atoi(info.Config.Metadata[formatKey])
		streams[i] = &stream{Spec{Name: info.Config.Name, Format: format}, s}
	}
	return streams, nil
}

// CheckBackup reads a whole backup, and returns the number of its entries.
func CheckBackup(path string) (entries int, err error) {
	err = readBackup(path, func(l line) error {
		if l.Key != "" {
			entries++
		}
		return nil
	})
	return entries, err
}

func readBackup(path string, each func(line) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	errNotBackup := errors.New("it is not a backup made by mcod broker backup")
	zip, err := gzip.NewReader(file)
	if err != nil {
		return errNotBackup
	}
	in := json.NewDecoder(zip)
	var head line
	if in.Decode(&head) != nil || head.Version == 0 {
		return errNotBackup
	}
	if head.Version > backupVersion {
		return fmt.Errorf("it has version %d, and this program knows %d: %w",
			head.Version, backupVersion, ErrNewerFormat)
	}
	for {
		var l line
		err := in.Decode(&l)
		if err == nil && l.End {
			_, err = io.Copy(io.Discard, zip)
			if err == nil { // The checksum comes last.
				return nil
			}
		}
		if err != nil {
			return fmt.Errorf("it is cut short or damaged: %w", err)
		}
		if err := each(l); err != nil {
			return err
		}
	}
}

// restore adds a backup's entries to the store. It does not overwrite existing
// keys, because other brokers of a cluster may already be serving. It can be
// repeated after an interruption.
func (s *Store) restore(ctx context.Context, path string) error {
	var (
		into     *stream
		restored map[string]uint64 // A key that was written during the backup appears twice.
	)
	return readBackup(path, func(l line) error {
		if l.Bucket != "" {
			i := slices.IndexFunc(s.streams, func(st *stream) bool { return st.Name == l.Bucket })
			if i < 0 {
				return fmt.Errorf("it holds %.40q: %w", l.Bucket, ErrNewerFormat)
			}
			into, restored = s.streams[i], map[string]uint64{}
			return into.checkFormat(l.Format)
		}
		if into == nil {
			return errors.New("it is damaged: an entry belongs to no bucket")
		}
		if l.Key == into.Unrestored {
			return nil
		}
		revision := restored[l.Key]
		revision, err := into.put(ctx, l.Key, l.Value, &revision)
		if errors.Is(err, ErrConflict) {
			return nil
		}
		restored[l.Key] = revision
		return err
	})
}
