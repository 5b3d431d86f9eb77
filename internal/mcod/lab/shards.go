package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"

	"example.org/muster/internal/base/openfiles"
)

// reservedFiles is the number of file descriptors reserved for uses other than
// connections and locks.
const reservedFiles = 400

// shardsFor returns how many child processes a lab needs to stay within the limit
// on open files. It returns 0 if all nodes fit in this process.
func shardsFor(nodes int, temporary bool) int {
	room := max(openfiles.Limit()-reservedFiles, 100)
	perNode := 3 // Both ends of its connection, and its lock.
	if temporary {
		perNode = 2
	}
	if nodes*perNode <= room {
		return 0
	}
	return (2*nodes + room - 1) / room
}

// A shard is a process that runs some of the nodes until its stdin ends.
type shard struct {
	cmd   *exec.Cmd
	stdin io.Closer
}

func (s *shard) stop() error {
	s.stdin.Close()
	return s.cmd.Wait()
}

func (l *Lab) startShards(ctx context.Context, count int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	joined := make(chan error, count)
	for i := 1; i <= count; i++ {
		cmd := exec.Command(self, "lab", "--dir", l.files.Dir, "--shard", fmt.Sprintf("%d/%d", i, count),
			fmt.Sprint("--fixed-files=", l.options.FixedFiles))
		cmd.Stderr = os.Stderr
		detach(cmd)
		stdin, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		l.shards = append(l.shards, &shard{cmd, stdin})
		go func() {
			_, err := bufio.NewReader(stdout).ReadString('\n')
			joined <- err
		}()
	}
	for range count {
		select {
		case err := <-joined:
			if err != nil {
				return fmt.Errorf("some of the nodes did not start: %w", err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// RunShard runs share "I/N" of the nodes in dir, against a broker that runs
// elsewhere. It prints a line once they have joined, and stops when in or ctx
// ends.
func RunShard(ctx context.Context, dir, share string, options Options, in io.Reader, out io.Writer) error {
	var index, count int
	if _, err := fmt.Sscanf(share, "%d/%d", &index, &count); err != nil || index < 1 || index > count {
		return fmt.Errorf("--shard is written I/N, with I from 1 to N, not %q", share)
	}
	files := &Files{Dir: dir}
	if err := files.readNodes(); err != nil {
		return err
	}
	l, err := open(files, options)
	if err != nil {
		return err
	}
	defer l.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, in) // An error ends it too.
		cancel()
	}()
	mine := files.Nodes[(index-1)*len(files.Nodes)/count : index*len(files.Nodes)/count]
	if err := l.startNodes(ctx, mine); err != nil {
		return err
	}
	fmt.Fprintf(out, "nodes that have joined: %d\n", len(mine))
	<-ctx.Done()
	return nil
}
