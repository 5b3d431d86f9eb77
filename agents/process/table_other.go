//go:build !linux

package process

import (
	"context"
	"fmt"
	"os/user"
	"strings"

	ps "github.com/shirou/gopsutil/v4/process"
)

func available() error { return nil }

// table returns the processes of one account, or of all. Fields that the system
// withholds for a protected process stay empty.
func table(ctx context.Context, account string) ([]entry, error) {
	if account != "" {
		u, err := user.Lookup(account)
		if err != nil {
			return nil, fmt.Errorf("there is no user %q on this node", account)
		}
		account = u.Username
	}
	processes, err := ps.ProcessesWithContext(ctx)
	if err != nil {
		return nil, err
	}
	letters := map[string]string{
		ps.Running: "R",
		ps.Sleep:   "S",
		ps.Stop:    "T",
		ps.Idle:    "I",
		ps.Blocked: "D",
		ps.Wait:    "W",
		ps.Lock:    "L",
		ps.Zombie:  zombie,
	}
	var all []entry
	for _, p := range processes {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		owner, _ := p.UsernameWithContext(ctx)
		if account != "" && !strings.EqualFold(owner, account) {
			continue
		}
		name, _ := p.NameWithContext(ctx)
		args, _ := p.CmdlineSliceWithContext(ctx)
		parent, _ := p.PpidWithContext(ctx)
		e := entry{PID: int(p.Pid), PPID: int(parent), Username: owner, Cmdline: commandLine(name, args)}
		if memory, err := p.MemoryInfoWithContext(ctx); err == nil {
			e.RSS, e.VSize = memory.RSS, memory.VMS
		}
		if states, _ := p.StatusWithContext(ctx); len(states) > 0 {
			e.State = letters[states[0]]
		}
		all = append(all, e)
	}
	return all, nil
}
