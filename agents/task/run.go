package task

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.org/muster/agents"
	"example.org/muster/internal/agent/puppettask"
	"example.org/muster/internal/base/runner"
	"example.org/muster/internal/base/taskname"
	"example.org/muster/internal/base/textfile"
)

// maxTimeout is the node's own limit on an action.
const maxTimeout = 30 * 24 * time.Hour

// controls are the inputs of a task's action that are not parameters.
type controls struct {
	// Noop has no type, because a task that accepts any parameter does not declare it.
	Noop    json.RawMessage `json:"noop"`
	Timeout float64         `json:"timeout"`
}

func (a *agent) run(ctx context.Context, req *agents.Request, in controls) (*puppettask.Reply, error) {
	t := a.modules.Find(req.Action)
	switch {
	case in.Noop != nil && !t.SupportsNoop:
		return nil, agents.Errorf(agents.InvalidInput, "%s does not support noop", t.Name)
	case in.Timeout <= 0 || in.Timeout > maxTimeout.Seconds():
		return nil, agents.Errorf(agents.InvalidInput, "the timeout must be above 0, and at most 30 days")
	}
	chosen, err := a.platform.choose(t)
	if err != nil {
		return nil, err
	}
	params, hidden, err := readParameters(t, req)
	if err != nil {
		return nil, err
	}
	params["_task"] = agents.Text(calledName(t))
	if string(in.Noop) == "true" {
		params["_noop"] = in.Noop
	}

	installed, err := a.newInstallation()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(installed.dir)
	if err := installed.install(a.modules, chosen); err != nil {
		return nil, err
	}
	if err := checkUnchanged(t); err != nil {
		return nil, err
	}
	if len(chosen.Shared) > 0 {
		params["_installdir"] = agents.Text(installed.dir)
	}
	command, err := a.platform.command(installed, chosen, params)
	if err != nil {
		return nil, fmt.Errorf("%s cannot start: %w", chosen.Program, err)
	}
	command.Timeout = time.Duration(in.Timeout * float64(time.Second))

	// Output is not sent live, because only the whole of it shows which part is _sensitive.
	process, err := runner.Start(ctx, command)
	if err != nil {
		return nil, fmt.Errorf("%s cannot start: %w", chosen.Program, err)
	}
	completed, stopped := process.Wait(ctx)
	if errors.Is(stopped, runner.ErrTimeout) {
		stopped = fmt.Errorf("%w after %v", runner.ErrTimeout, command.Timeout)
	} else if stopped != nil {
		stopped = context.Cause(ctx)
	}
	return readReply(completed, stopped, hidden)
}

// calledName returns the value of _task. Puppet names an init task by its module alone.
func calledName(t *puppettask.Task) string {
	if module, name := taskname.Split(t.Name); name == taskname.Init {
		return module
	}
	return t.Name
}

// newInstallation avoids the directory for temporary files, from which some hosts run no program.
func (a *agent) newInstallation() (*installation, error) {
	if err := os.MkdirAll(a.runsDir(), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(a.runsDir(), "")
	return &installation{dir: dir}, err
}

// checkUnchanged refuses to run a new program by old metadata, which the call was checked against. The
// new one may have dropped supports_noop, for example.
func checkUnchanged(t *puppettask.Task) error {
	now, err := textfile.Read(strings.TrimSuffix(t.Path, filepath.Ext(t.Path)) + ".json")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if !bytes.Equal(now, t.Metadata) {
		return fmt.Errorf("not started: the metadata of %s has just changed; try again in a few seconds", t.Name)
	}
	return nil
}
