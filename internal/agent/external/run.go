package external

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rs/zerolog"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.org/muster/agents"
	"example.org/muster/internal/base/runner"
)

const (
	maxReply = 64 << 20
	// maxLogged is how much of each of a program's streams reaches the log.
	maxLogged = 64 << 10
)

// A header holds the fields that both kinds of request have. An activation request has
// no others.
type header struct {
	Schema   string `json:"$schema"`
	Protocol string `json:"protocol"`
	Agent    string `json:"agent"`
}

func (p *program) header(message string) header {
	return header{
		Schema:   "https://choria.io/schemas/mcorpc/external/v1/" + message + ".json",
		Protocol: "io.choria.mcorpc.external.v1." + message,
		Agent:    p.schema.Metadata.Name,
	}
}

type rpcRequest struct {
	header
	Action     string        `json:"action"`
	RequestID  string        `json:"requestid"`
	SenderID   string        `json:"senderid"`
	CallerID   string        `json:"callerid"`
	Collective string        `json:"collective"`
	TTL        int           `json:"ttl"`
	Time       int64         `json:"msgtime"`
	Data       agents.Inputs `json:"data"`
}

type rpcReply struct {
	Status  agents.Status   `json:"statuscode"`
	Message string          `json:"statusmsg"`
	Data    json.RawMessage `json:"data"`
}

func (r rpcReply) result() (json.RawMessage, error) {
	if string(r.Data) == "null" {
		r.Data = nil
	}
	r.Message = cmp.Or(r.Message, "the agent gave no reason for its failure")
	switch {
	case r.Status < agents.OK || r.Status > agents.OtherError:
		return nil, fmt.Errorf("the agent replied with the statuscode %d, which is not from 0 to 5", r.Status)
	case r.Data != nil && r.Data[0] != '{' && r.Status == agents.OK:
		return nil, errors.New("the data of the agent's reply is not a JSON object")
	case r.Data != nil && r.Data[0] != '{':
		r.Data = nil // The agent's own reason matters more.
	case r.Status == agents.OK:
		return r.Data, nil
	}
	return r.Data, &agents.Error{Status: r.Status, Message: r.Message}
}

// An exchange is one run of a program.
type exchange struct {
	protocol string
	// request is encoded as JSON, and the reply is decoded into reply.
	request, reply any
	facts          json.RawMessage
	stdout, stderr io.Writer
	// confidential keeps what the program prints out of logs and errors, since
	// it may repeat a secret or sensitive input.
	confidential bool
}

func (p *program) exchange(ctx context.Context, x exchange) error {
	request, err := json.Marshal(x.request)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "muster-agent-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	requestFile := filepath.Join(dir, "request")
	replyFile := filepath.Join(dir, "reply")
	factsFile := filepath.Join(dir, "facts")
	if err := errors.Join(os.WriteFile(requestFile, request, 0o600), os.WriteFile(replyFile, nil, 0o600),
		os.WriteFile(factsFile, x.facts, 0o600)); err != nil {
		return err
	}
	result, err := runner.Run(ctx, runner.Command{
		Path: p.path, Args: []string{requestFile, replyFile, x.protocol},
		Dir: dir, TempDir: dir, Stdout: x.stdout, Stderr: x.stderr,
		Env: []string{
			"CHORIA_EXTERNAL_REQUEST=" + requestFile,
			"CHORIA_EXTERNAL_REPLY=" + replyFile,
			"CHORIA_EXTERNAL_PROTOCOL=" + x.protocol,
			"CHORIA_EXTERNAL_CONFIG=" + p.config,
			"CHORIA_EXTERNAL_FACTS=" + factsFile,
		},
	})
	if x.confidential {
		result.Stdout, result.Stderr = nil, nil
	}
	p.log(zerolog.InfoLevel, "stdout", result.Stdout)
	p.log(zerolog.ErrorLevel, "stderr", result.Stderr)
	switch {
	case errors.Is(err, fs.ErrNotExist) && exists(p.path):
		return fmt.Errorf("%s cannot start: the interpreter on its #! line is missing, or the file has CRLF line ends",
			p.path)
	case err != nil:
		return err
	case result.ExitCode != 0:
		return fmt.Errorf("%s %w", filepath.Base(p.path), result.Err())
	}
	if err := readReply(replyFile, x.reply); err != nil {
		return fmt.Errorf("%s %w", filepath.Base(p.path), err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (p *program) log(level zerolog.Level, stream string, output []byte) {
	output = bytes.TrimSpace(output[:min(len(output), maxLogged)])
	if len(output) > 0 {
		p.host.Log.WithLevel(level).Bytes(stream, output).Msg("The agent's program printed")
	}
}

// readReply decodes the reply file. Its errors continue a sentence that starts with the
// program's name.
func readReply(path string, reply any) error {
	switch info, err := os.Stat(path); {
	case err != nil || !info.Mode().IsRegular():
		return errors.New("removed its reply file")
	case info.Size() > maxReply:
		return fmt.Errorf("wrote a reply of %d bytes, more than the limit of 64 MiB", info.Size())
	}
	text, err := readUTF8(path)
	switch {
	case err != nil:
		return fmt.Errorf("left a reply that cannot be read: %w", err)
	case len(text) == 0:
		return errors.New("wrote no reply: it belongs in the file that CHORIA_EXTERNAL_REPLY names, not on stdout")
	case text[0] != '{':
		return errors.New("wrote a reply that is not a JSON object")
	}
	err = json.Unmarshal(text, reply)
	if bad, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("wrote a reply whose %s has the wrong type", bad.Field)
	}
	if err != nil {
		return fmt.Errorf("wrote a reply that is not JSON: %w", err)
	}
	return nil
}

// readUTF8 returns a reply file as UTF-8. It also accepts UTF-16, which PowerShell
// writes.
func readUTF8(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxReply),
		unicode.BOMOverride(unicode.UTF8.NewDecoder())))
	return bytes.TrimSpace(text), err
}
