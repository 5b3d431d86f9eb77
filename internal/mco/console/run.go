package console

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"example.org/muster/client"
	"example.org/muster/internal/mco/console/fleet"
)

// actionsMaxAge is how long the fleet's schemas are reused, because a form needs them for every keystroke.
const actionsMaxAge = 10 * time.Second

// runScreen is the screen Run, and the pages of playbooks' runs.
type runScreen struct {
	*Server
	folder        playbookFolder
	confirmations confirmations
	runs          *playbookRuns
	// polled holds the ids of the runs whose pages are about to load again.
	polled sync.Map

	actionsMu   sync.Mutex
	actions     []offeredAction
	actionsRead time.Time
}

func (s *Server) addRun() {
	screen := &runScreen{Server: s, folder: playbookFolder(s.opts.Playbooks)}
	screen.runs = &playbookRuns{
		stop: s.opts.Stop, collective: s.opts.Fleet.Collective,
		changed: func(id string) { s.publish(topicJob(id)) },
		connection: func() (context.Context, *client.Client, error) {
			c, err := s.fleet()
			return s.ctx, c, err
		},
	}
	s.run = screen
	s.onStop(screen.runs.close)
	s.funcs["someNodes"] = someNodes
	s.page("/run", screen.showRun)
	s.fragment("/run/preview", screen.showPreview)
	s.fragment("/run/watch", func(*request) (view, error) { return view{Template: "run-watch"}, nil })
	s.handle("GET /run/nodes.txt", screen.serveNodeList)
	s.action("/run/dry-run", screen.dryRun)
	s.action("/run/noop", func(r *request) (answer, error) { return screen.review(r, true) })
	s.action("/run/review", func(r *request) (answer, error) { return screen.review(r, false) })
	s.action("/run/start", screen.start)
	screen.addPlaybookRun()
}

// offered returns the actions of the fleet's nodes.
func (s *runScreen) offered(ctx context.Context, c *client.Client) ([]offeredAction, error) {
	s.actionsMu.Lock()
	defer s.actionsMu.Unlock()
	if time.Since(s.actionsRead) > actionsMaxAge {
		schemas, err := c.Schemas(ctx, client.Selection{Broadcast: s.opts.Fleet.Broadcast}, "")
		if err != nil {
			return nil, err
		}
		s.actions, s.actionsRead = offeredActions(schemas), time.Now()
	}
	return s.actions, nil
}

func (s *runScreen) showRun(r *request) (view, error) {
	switch {
	case r.FormValue("playbook") != "":
		return s.showPlaybook(r)
	case r.FormValue("action") != "":
		page, err := s.planCall(r, true)
		if err != nil {
			return view{}, err
		}
		return view{Title: "Run " + page.Action.ID, Template: "run-call", Data: page}, nil
	}
	return s.showChoices(r)
}

func (s *runScreen) showPreview(r *request) (view, error) {
	if r.FormValue("playbook") != "" {
		page, err := s.planPlaybook(r, true)
		return view{Template: "playbook-preview", Data: page}, err
	}
	page, err := s.planCall(r, true)
	return view{Template: "run-preview", Data: page}, err
}

// runChoices is the list from which an action or a playbook is chosen.
type runChoices struct {
	runTargets
	Search    string
	Agents    []agentChoices
	Playbooks []playbookChoice
	HasFolder bool
	// ActionsErr and PlaybooksErr say why there is no list of that kind.
	ActionsErr, PlaybooksErr error
}

type agentChoices struct {
	Name, Description string
	Actions           []offeredAction
}

func (s *runScreen) showChoices(r *request) (view, error) {
	c, err := s.fleet()
	if err != nil {
		return view{}, err
	}
	f := newFormReader(r.Form)
	page := runChoices{runTargets: s.readTargets(f), HasFolder: s.folder != ""}
	page.Search = f.text("search")
	actions, err := s.offered(r.Context(), c)
	page.ActionsErr = err
	for _, action := range actions {
		if action.Hidden || !matchesSearch(page.Search, action.ID, action.Description) {
			continue
		}
		if n := len(page.Agents); n == 0 || page.Agents[n-1].Name != action.Agent {
			page.Agents = append(page.Agents, agentChoices{Name: action.Agent, Description: action.AgentDescription})
		}
		last := &page.Agents[len(page.Agents)-1]
		last.Actions = append(last.Actions, action)
	}
	page.Playbooks, page.PlaybooksErr = s.folder.choices(page.Search)
	return view{Title: "Run", Template: "run-choose", Data: page}, nil
}

// runTargets is the part of a form that selects nodes.
type runTargets struct {
	Query fleet.Query
	// HasSelection is set if the nodes were ticked on the screen Nodes. Selected is then never nil, so
	// that a selection which is lost or empty selects nothing.
	HasSelection bool
	SelectionID  string
	Selected     []string
	carried      url.Values
}

func (s *runScreen) readTargets(f *formReader) runTargets {
	t := runTargets{HasSelection: f.given.Has("selection"), SelectionID: f.text("selection")}
	var err error
	t.Query, err = fleet.ParseQuery(f.text("q"))
	f.check("q", err)
	if t.HasSelection {
		f.public.Set("selection", t.SelectionID)
		t.Selected, err = s.nodes.selections.Nodes(t.SelectionID)
		t.Selected = append([]string{}, t.Selected...)
		f.check("selection", err)
	}
	t.carried = url.Values{}
	for _, name := range []string{"q", "selection"} {
		if f.public.Has(name) {
			t.carried.Set(name, f.Value(name))
		}
	}
	return t
}

// With returns the address of Run for the same targets, and with one more field unless name is empty.
func (t runTargets) With(name, value string) string {
	fields := maps.Clone(t.carried)
	if name != "" {
		fields.Set(name, value)
	}
	return strings.TrimSuffix("/run?"+fields.Encode(), "?")
}

// serveNodeList serves a selection as the file that a long command reads.
func (s *runScreen) serveNodeList(w http.ResponseWriter, r *http.Request) {
	nodes, err := s.nodes.selections.Nodes(r.FormValue("selection"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+nodeListFile+`"`)
	_, _ = w.Write([]byte(strings.Join(nodes, "\n") + "\n")) // It fails only if the browser has gone.
}

// start answers a confirmation.
func (s *runScreen) start(r *request) (answer, error) {
	address, err := s.confirmations.confirm(r.Context(), r.PostFormValue("confirmation"), r.PostFormValue("word"))
	return answer{Redirect: address}, err
}

// A nodeSample is the start of a list of nodes, and the number that it leaves out.
type nodeSample struct {
	Names []string
	More  int
}

func someNodes(most int, nodes []string) nodeSample {
	shown := min(most, len(nodes))
	return nodeSample{nodes[:shown], len(nodes) - shown}
}

// refusal returns the first thing that keeps a form from being sent, or nil.
func (f *formReader) refusal() error {
	if len(f.Missing) > 0 {
		return errors.New("fill in " + strings.Join(f.Missing, ", "))
	}
	if len(f.Errors) == 0 {
		return nil
	}
	field := slices.Min(slices.Collect(maps.Keys(f.Errors)))
	label := strings.TrimPrefix(field, inputPrefix)
	if field == "q" {
		label = "filter"
	}
	return errors.New(label + ": " + f.Errors[field])
}
