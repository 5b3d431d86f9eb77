package console

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"example.org/muster/client"
	"example.org/muster/internal/base/mask"
	"example.org/muster/internal/mco/calltext"
	"example.org/muster/internal/mco/console/runner"
	"example.org/muster/internal/mco/playbook"
)

// A playbookChoice is a file of the folder.
type playbookChoice struct {
	Name, Description string
	Steps             int
	// IsBroken is set if the file does not load as a playbook. It may be one that others include.
	IsBroken bool
}

// choices lists the playbooks that match a search.
func (folder playbookFolder) choices(search string) (choices []playbookChoice, err error) {
	names, err := folder.names()
	for _, name := range names {
		book, err := folder.load(name)
		choice := playbookChoice{Name: name, IsBroken: err != nil}
		if err == nil {
			choice.Description, choice.Steps = cmp.Or(book.Description, book.Name), len(book.Outline())
		}
		if matchesSearch(search, "playbook", name, choice.Description) {
			choices = append(choices, choice)
		}
	}
	return choices, err
}

// A playbookPage is the form of a playbook, and where its steps would go.
type playbookPage struct {
	*formReader
	runTargets
	Name     string
	Book     *playbook.Playbook // It is nil if the file does not load.
	Fields   []inputField
	Warnings *runner.Warnings
	Command  *shellCommand
	// HasForm is false if the playbook has mistakes whatever its inputs are.
	HasForm bool
	// Findings holds the playbook's mistakes, and Problem any other reason why it cannot run.
	Findings playbook.Problems
	Problem  error
	Preview  playbook.Preview
	// IsPreviewed is set if the steps of Preview have their nodes.
	IsPreviewed bool

	fleet *client.Client
	order runOrder
}

func (s *runScreen) showPlaybook(r *request) (view, error) {
	page, err := s.planPlaybook(r, true)
	return view{Title: "Run " + r.FormValue("playbook"), Template: "playbook", Data: page}, err
}

// planPlaybook reads the form of a playbook. If preview is set, it also checks it and finds the nodes.
func (s *runScreen) planPlaybook(r *request, preview bool) (*playbookPage, error) {
	c, err := s.fleet()
	if err != nil {
		return nil, err
	}
	f := newFormReader(r.Form)
	page := &playbookPage{
		formReader: f, runTargets: s.readTargets(f), Name: r.FormValue("playbook"), Warnings: new(runner.Warnings),
	}
	f.public.Set("playbook", page.Name)
	page.fleet = c.Fork(page.Warnings.Add)
	file, err := s.folder.path(page.Name)
	if err != nil {
		return nil, notFound(err.Error())
	}
	var inputs []playbook.NamedInput
	page.Book, err = playbook.Load(file)
	if err == nil {
		inputs, err = page.Book.Inputs(r.Context(), page.fleet)
	}
	if err != nil {
		page.fail(err)
		return page, nil
	}
	page.read(inputs)
	if len(f.Errors) == 0 {
		page.Command = page.command(file, s.opts.ConfigFile)
	}
	if preview {
		page.preview(r.Context())
	}
	return page, nil
}

func (p *playbookPage) fail(err error) {
	findings, ok := err.(playbook.Problems) //nolint:errorlint // Joined with another error, they are shown together.
	if ok {
		p.Findings = findings
	} else {
		p.Problem = err
	}
}

func (p *playbookPage) read(inputs []playbook.NamedInput) {
	o := playbook.Options{
		Inputs: map[string]string{},
		Only:   playbook.Narrowing{Filter: p.Query.Spec, Nodes: p.Selected, Limit: p.limit()},
		Record: playbook.Recording{Lock: p.lock()},
	}
	for _, in := range inputs {
		text, given := p.input(in.Name, in.Input)
		if given {
			o.Inputs[in.Name] = text
		} else if isRequired(in.Input) {
			p.Missing = append(p.Missing, in.Name)
		}
		p.Fields = append(p.Fields, p.inputField(in.Name, in.Input))
	}
	p.HasForm, p.order = true, runOrder{name: p.Name, book: p.Book, options: o, reason: p.reason()}
	p.fleet.SetReason(p.order.reason)
}

func (p *playbookPage) isSensitive(name string) bool {
	return slices.ContainsFunc(p.Fields, func(f inputField) bool { return f.Name == name && f.Sensitive })
}

func (p *playbookPage) command(file, configFile string) *shellCommand {
	o := p.order.options
	c := &shellCommand{name: "mco playbook run"}
	c.argument(file)
	c.inputs(o.Inputs, p.isSensitive)
	c.selection(client.Selection{Filter: o.Only.Filter, Nodes: o.Only.Nodes})
	for _, name := range []string{"limit", "lock", "reason"} {
		c.flag("--"+name, p.Value(name))
	}
	c.flag("--config", configFile)
	return c
}

func (p *playbookPage) preview(ctx context.Context) {
	var err error
	switch {
	case len(p.Errors) > 0:
	case len(p.Missing) > 0 || p.Query.CallsFunctions:
		err = p.Book.Check(ctx, p.fleet, p.order.options)
	default:
		p.Preview, err = p.previewByRoster(ctx)
		p.IsPreviewed = err == nil
	}
	p.fail(err)
	if !p.IsPreviewed {
		for _, step := range p.Book.Outline() {
			p.Preview.Steps = append(p.Preview.Steps, playbook.PreviewStep{Start: step})
		}
	}
}

// previewByRoster narrows by names, because a run has every node confirm its filter, and a keystroke must not.
func (p *playbookPage) previewByRoster(ctx context.Context) (playbook.Preview, error) {
	o := p.order.options
	if !o.Only.Filter.IsZero() {
		found, err := p.fleet.Find(ctx, client.Selection{Filter: o.Only.Filter, Nodes: o.Only.Nodes})
		if err != nil {
			return playbook.Preview{}, err
		}
		if names := slices.Concat(found.Nodes, found.Down); len(names) > 0 {
			o.Only = playbook.Narrowing{Nodes: names, Limit: o.Only.Limit}
		}
	}
	return p.Book.Preview(ctx, p.fleet, o)
}

// Inputs returns the inputs, given or default, as NAME=VALUE, with sensitive values masked.
func (p *playbookPage) Inputs() []string {
	shown := maps.Clone(p.order.options.Inputs)
	for _, field := range p.Fields {
		_, given := shown[field.Name]
		switch {
		case field.Sensitive:
			shown[field.Name] = mask.Marker
		case !given:
			shown[field.Name] = field.DefaultText
		}
	}
	return calltext.Assignments(shown, "=")
}

// sentPlaybook reads a form that has been sent, and refuses one that cannot run.
func (s *runScreen) sentPlaybook(r *request) (*playbookPage, error) {
	page, err := s.planPlaybook(r, false)
	switch {
	case err != nil:
		return nil, err
	case page.Findings != nil:
		return nil, page.Findings
	}
	return page, cmp.Or(page.Problem, page.refusal())
}

// rehearsePlaybook starts a dry run or a noop run. Neither changes anything, so neither is confirmed.
func (s *runScreen) rehearsePlaybook(r *request, noop bool) (answer, error) {
	page, err := s.sentPlaybook(r)
	if err == nil {
		err = page.Book.Check(r.Context(), page.fleet, page.order.options)
	}
	if err != nil {
		return answer{}, err
	}
	order := page.order
	order.options.Noop, order.options.DryRun, order.form = noop, !noop, page.Address()
	id, err := s.runs.start(order)
	return answer{Redirect: "/jobs/" + id}, err
}

// A playbookDialog asks for confirmation of a playbook's run.
type playbookDialog struct {
	*playbookPage
	// Needs is what the nodes' policies asked for in a dry run.
	Needs              client.Needs
	RunKey, ProposeKey string
	Unproposable       error
}

// reviewPlaybook asks for confirmation. The playbook that was read, with its inputs and nodes, is the one
// that is kept.
func (s *runScreen) reviewPlaybook(r *request) (answer, error) {
	page, err := s.sentPlaybook(r)
	if err != nil {
		return answer{}, err
	}
	page.Preview, err = page.Book.Preview(r.Context(), page.fleet, page.order.options)
	if err != nil {
		return answer{}, err
	}
	page.IsPreviewed, page.order.options.Only = true, page.Preview.Only
	dialog := &playbookDialog{playbookPage: page, Needs: page.askNeeds(r.Context())}
	dialog.RunKey = s.confirmations.offer("", func(ctx context.Context) (string, error) {
		if err := page.checkUnchanged(ctx); err != nil {
			return "", err
		}
		id, err := s.runs.start(page.order)
		return "/jobs/" + id, err
	})
	if dialog.Needs.Approvals > 0 && page.order.reason == "" {
		dialog.Unproposable = errProposalNeedsReason
	} else if dialog.Needs.Approvals > 0 {
		dialog.ProposeKey = s.confirmations.offer("", page.propose)
	}
	return answer{Dialog: view{Template: "playbook-confirm", Data: dialog}}, nil
}

// askNeeds makes a short dry run, to learn whether a policy asks for approvals or a reason.
func (p *playbookPage) askNeeds(ctx context.Context) client.Needs {
	ctx, cancel := context.WithTimeout(ctx, askTime)
	defer cancel()
	order := p.order
	if nodes := order.options.Only.Nodes; nodes != nil {
		order.options.Only.Nodes = spread(nodes, mostAsked)
	}
	observer := newOwnRun(order, func(string) {})
	order.options.DryRun, order.options.Observer = true, observer
	_, _ = p.Book.Run(ctx, p.fleet, order.options) // This is only advice. Each node decides when it is called.
	return observer.snapshot().needs
}

// checkUnchanged refuses to go on if a step would now have a node that the confirmation did not show. The
// narrowing keeps such a node from most steps, but not from one that acts for other nodes.
func (p *playbookPage) checkUnchanged(ctx context.Context) error {
	now, err := p.Book.Preview(ctx, p.fleet, p.order.options)
	if err != nil {
		return err
	}
	same := func(a, b playbook.PreviewStep) bool { return slices.Equal(a.Nodes, b.Nodes) }
	if !slices.EqualFunc(now.Steps, p.Preview.Steps, same) {
		return errTargetsChanged
	}
	return nil
}

func (p *playbookPage) propose(ctx context.Context) (address string, err error) {
	if err := p.checkUnchanged(ctx); err != nil {
		return "", err
	}
	o := p.order.options
	proposal, err := p.Book.Propose(ctx, p.fleet, o, client.ProposeOptions{Lock: o.Record.Lock})
	if err != nil {
		return "", err
	}
	return "/approvals/" + proposal.ID, nil
}
