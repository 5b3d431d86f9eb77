package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"example.org/muster/agents"
	"example.org/muster/broker"
	"example.org/muster/internal/agent/supervisor"
	"example.org/muster/internal/base/openfiles"
	"example.org/muster/internal/base/textfile"
	"example.org/muster/internal/config"
	"example.org/muster/internal/data/secrets"
	"example.org/muster/internal/mcod/logging"
	"example.org/muster/internal/node"
)

// Options say how a lab runs.
type Options struct {
	Agents []agents.Factory
	// Temporary says that no other process knows the lab's folder.
	Temporary bool
	// FixedFiles stops the nodes from looking for changed facts, classes and agents.
	FixedFiles bool
}

// A Lab is running until Close.
type Lab struct {
	files   *Files
	options Options
	console *os.File
	broker  *broker.Broker
	shards  []*shard
	// supervisor runs the commands of all the nodes.
	supervisor supervisor.Supervisor
	turnstile  sync.Mutex

	mu      sync.Mutex
	nodes   []*node.Node
	outputs []io.Closer
}

const (
	// joinTimeout is how long one node may take to join.
	joinTimeout = 30 * time.Second
	// maxParallel is how many nodes start or stop together.
	maxParallel = 32
)

// Start starts the broker and the nodes, and returns once every node has joined.
// Their console logs go to lab.log.
func Start(ctx context.Context, files *Files, options Options) (_ *Lab, err error) {
	if most, _ := openfiles.Split(); len(files.Nodes) > most {
		return nil, fmt.Errorf("the limit on open files leaves the broker room for %d nodes, not %d; "+
			"root can raise it with ulimit -Hn", most, len(files.Nodes))
	}
	l, err := open(files, options)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			l.Close()
		}
	}()
	cfg, log, _, err := l.configure(config.Broker, files.BrokerConfig())
	if err != nil {
		return nil, err
	}
	if err := secrets.ResolveConfig(ctx, cfg); err != nil {
		return nil, err
	}
	if l.broker, err = broker.StartWith(ctx, cfg, log, nil); err != nil {
		return nil, err
	}
	if count := shardsFor(len(files.Nodes), options.Temporary); count > 0 {
		return l, l.startShards(ctx, count)
	}
	return l, l.startNodes(ctx, files.Nodes)
}

func open(files *Files, options Options) (*Lab, error) {
	console, err := os.OpenFile(filepath.Join(files.Dir, "lab.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	options.Agents = withoutReboot(options.Agents)
	return &Lab{files: files, options: options, console: console}, err
}

func (l *Lab) configure(role config.Role, file string) (*config.Config, zerolog.Logger, *logging.Output, error) {
	cfg, err := config.Load(config.Options{Role: role, File: file})
	if err != nil {
		return nil, zerolog.Nop(), nil, err
	}
	log, output, err := logging.New(cfg, l.console)
	if err != nil {
		return nil, log, nil, err
	}
	l.mu.Lock()
	l.outputs = append(l.outputs, output)
	l.mu.Unlock()
	log = log.With().Str("identity", config.Identity.Get(cfg)).Logger()
	for _, warning := range cfg.Warnings() {
		log.Warn().Msg(warning)
	}
	return cfg, log, output, nil
}

func (l *Lab) startNodes(ctx context.Context, identities []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for _, identity := range identities {
		group.Go(func() error {
			if err := l.startNode(ctx, identity); err != nil {
				return fmt.Errorf("node %s: %w", identity, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (l *Lab) startNode(ctx context.Context, identity string) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	cfg, log, output, err := l.configure(config.Node, l.files.NodeConfig(identity))
	if err != nil {
		return err
	}
	n, err := node.Start(ctx, node.Options{
		Config: cfg, Log: log, Agents: l.options.Agents, Unlocked: l.options.Temporary, Supervisor: &l.supervisor,
		OnConfig: output.SetLevel, AwaitTurn: l.awaitTurn, FixedFiles: l.options.FixedFiles,
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.nodes = append(l.nodes, n)
	l.mu.Unlock()
	select {
	case <-n.Joined():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(joinTimeout):
		return fmt.Errorf("it did not join within %v%s", joinTimeout, l.lastLogLine(identity))
	}
}

// awaitTurn lets the nodes start their requests one by one, each after whatever else is ready to
// run. Otherwise a call to thousands of nodes would keep their pings waiting until it had ended,
// and they would take their broker for hung.
func (l *Lab) awaitTurn() {
	l.turnstile.Lock()
	defer l.turnstile.Unlock()
	runtime.Gosched()
}

// lastLogLine returns the last line of the log that is about a node.
func (l *Lab) lastLogLine(identity string) (line string) {
	text, _ := textfile.Read(l.console.Name()) // If the log is unreadable, the error message omits it.
	for candidate := range strings.Lines(string(text)) {
		if strings.Contains(candidate, "identity="+identity) {
			line = "; its log says: " + strings.TrimSpace(candidate)
		}
	}
	return line
}

// Close stops the nodes, then the broker.
func (l *Lab) Close() {
	var group errgroup.Group
	group.SetLimit(maxParallel)
	for _, s := range l.shards {
		group.Go(s.stop)
	}
	for _, n := range l.nodes {
		group.Go(func() error { n.Close(); return nil })
	}
	_ = group.Wait() // A shard that failed has said why on stderr.
	if l.broker != nil {
		l.broker.Close()
	}
	for _, output := range l.outputs {
		output.Close()
	}
	l.console.Close()
}
