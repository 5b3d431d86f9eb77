package roster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"example.org/muster/broker/internal/store"
	"example.org/muster/internal/base/atomicfile"
)

// A namesFile lists the nodes' names on a cluster member's own disk. A broker that
// starts without a majority cannot read the store. Without this file, it would
// leave unreachable nodes out of results instead of reporting them as down.
type namesFile struct {
	Version int      `json:"version"`
	Names   []string `json:"names"`
}

const namesVersion = 1

func (r *Roster) readNames() error {
	data, err := os.ReadFile(r.Cluster.NamesFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var file namesFile
	if err := json.Unmarshal(data, &file); err != nil {
		return fmt.Errorf("%s is damaged, and may be deleted: %w", r.Cluster.NamesFile, err)
	}
	if file.Version > namesVersion {
		return fmt.Errorf("%s: %w", r.Cluster.NamesFile, store.ErrNewerFormat)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range file.Names {
		r.node(name)
	}
	return nil
}

type namesWriter struct {
	roster  *Roster
	written []*node
	next    time.Time
}

// write saves the names if they have changed. Unless last is set, it limits the
// rate of writes, more so for a large fleet.
func (w *namesWriter) write(last bool) {
	if !last && time.Now().Before(w.next) {
		return
	}
	r := w.roster
	r.mu.Lock()
	all := r.all()
	r.mu.Unlock()
	if slices.Equal(all, w.written) {
		return
	}
	file := namesFile{Version: namesVersion}
	for _, n := range all {
		if reg := n.reg.Load(); reg == nil || !reg.Registration.Ephemeral {
			file.Names = append(file.Names, n.identity)
		}
	}
	data, _ := json.Marshal(file) // Strings always encode.
	w.next = time.Now().Add(time.Duration(len(all)) * time.Millisecond / 2)
	if err := atomicfile.Write(r.Cluster.NamesFile, data, 0o600); err != nil {
		r.Log.Warn().Err(err).Msg("cannot save the nodes' names")
		w.next = time.Now().Add(time.Minute)
		return
	}
	w.written = all
}
