package external

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"example.org/muster/agents"
)

// activationTime is longer than Choria's two seconds, which an interpreter can
// miss on a host that is still booting.
const activationTime = 10 * time.Second

// A program is an agent that starts an executable for each call.
type program struct {
	schema agents.Schema
	path   string
	// config is where the program's own settings are, if it has any.
	config string
	host   agents.Host
}

func loadProgram(ctx context.Context, src Source) (agents.Agent, error) {
	path := locate(src)
	schema, err := readDescription(src.Path)
	switch {
	case path == "" && schema.Metadata.Provider != "external":
		// Ruby agents have JSON descriptions too, and so may anything else.
		return nil, ErrNotAgent
	case err != nil:
		return nil, err
	case path == "":
		err := fmt.Errorf("%s has no program named %s beside it", src.Path, src.Name)
		if len(programsBeside(src.Name, src.Path)) > 0 {
			err = otherSystemError{err}
		}
		return nil, err
	}
	if err := normalizeSchema(src.Name, &schema, src.Host.Log); err != nil {
		return nil, fmt.Errorf("%s: %w", src.Path, err)
	}
	p := &program{
		schema: schema, path: path, config: filepath.Join(src.Host.ConfigDir, "plugin.d", src.Name), host: src.Host,
	}
	src.Watch(p.config)
	if err := checkModes(src.Path, path); err != nil {
		return nil, err
	}
	if err := p.activate(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// An otherSystemError reports an agent that has programs only for other systems.
type otherSystemError struct{ error }

// locate returns the program that belongs to a description, or "".
func locate(src Source) string {
	beside := filepath.Join(filepath.Dir(src.Path), src.Name)
	built := fmt.Sprintf("-%s_%s", runtime.GOOS, runtime.GOARCH)
	extensions := []string{""}
	if runtime.GOOS == "windows" {
		extensions = windowsExtensions()
	}
	for _, stem := range []string{beside, filepath.Join(beside, src.Name+built), beside + built} {
		for _, extension := range extensions {
			src.Watch(stem + extension)
			if info, err := os.Stat(stem + extension); err == nil && info.Mode().IsRegular() {
				return stem + extension
			}
		}
	}
	return ""
}

// checkModes refuses a program that cannot run, and files through which any
// local user could run commands as the daemon.
func checkModes(description, executable string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows has access control lists, which the modes do not reflect.
	}
	for _, path := range []string{description, executable, filepath.Dir(executable)} {
		switch info, err := os.Stat(path); {
		case err != nil:
			return err
		case info.Mode()&0o002 != 0:
			return fmt.Errorf("any user can change %s: run chmod o-w on it", path)
		case path == executable && info.Mode()&0o111 == 0:
			return fmt.Errorf("%s is not executable: run chmod +x on it", path)
		}
	}
	return nil
}

func (p *program) Schema() agents.Schema { return p.schema }

func (p *program) activate(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, activationTime, fmt.Errorf("no answer within %s", activationTime))
	defer cancel()
	var reply struct {
		Activate *bool `json:"activate"`
	}
	request := p.header("activation_request")
	err := p.exchange(ctx, exchange{protocol: request.Protocol, request: request, reply: &reply})
	switch {
	case err != nil:
		return fmt.Errorf("its activation check failed: %w", err)
	case reply.Activate == nil:
		return fmt.Errorf(`%s did not answer its activation check with {"activate": true} or false`, p.path)
	case !*reply.Activate:
		return ErrDeclined
	}
	return nil
}

func (p *program) Run(ctx context.Context, req *agents.Request) (json.RawMessage, error) {
	action, err := p.schema.Action(req.Action)
	if err != nil {
		return nil, err
	}
	request := rpcRequest{
		header:     p.header("rpc_request"),
		Action:     req.Action,
		RequestID:  req.ID,
		SenderID:   req.Sender,
		CallerID:   req.Caller,
		Collective: req.Collective, TTL: int(req.TTL.Seconds()), Time: req.Time.Unix(), Data: req.Inputs,
	}
	if request.Data == nil {
		request.Data = agents.Inputs{}
	}
	var reply rpcReply
	call := exchange{
		protocol:     request.Protocol,
		request:      request,
		reply:        &reply,
		stdout:       req.Stdout,
		stderr:       req.Stderr,
		confidential: len(req.Secrets) > 0,
	}
	for name := range req.Inputs {
		call.confidential = call.confidential || action.Sensitive(name)
	}
	if p.host.Facts != nil {
		call.facts = p.host.Facts()
	}
	if err := p.exchange(ctx, call); err != nil {
		return nil, err
	}
	return reply.result()
}
