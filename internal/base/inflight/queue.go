package inflight

import (
	"context"
	"io"
	"sync"
)

// A Budget bounds the memory of the queues that share it. Each can always hold the part that it
// needs next, and takes from the budget for every further one.
type Budget chan struct{}

// NewBudget returns a budget of so many parts.
func NewBudget(parts int) Budget { return make(Budget, parts) }

func (b Budget) take() bool {
	select {
	case b <- struct{}{}:
		return true
	default:
		return false
	}
}

// A Task moves one part. It must return soon after ctx ends.
type Task[T any] func(ctx context.Context) (T, error)

// A Queue runs a transfer's tasks ahead of their use, and gives their results in order. It is for
// one goroutine. It holds nothing once its context has ended.
type Queue[T any] struct {
	// Short, unless nil, reports whether a part has less than the full size. Such a part can arrive
	// quickly on a narrow link too, so it does not size the window. Set it before the first Next.
	Short func(part T) bool

	ctx     context.Context
	cancel  context.CancelFunc
	window  *Window
	budget  Budget
	produce func() Task[T]
	// upcoming is the task that has been produced and not started.
	upcoming Task[T]
	started  []chan result[T]
	running  sync.WaitGroup
}

type result[T any] struct {
	value T
	err   error
	// release returns the part's share of the budget.
	release func()
}

// NewQueue returns a queue of the tasks that produce returns, up to the first nil.
func NewQueue[T any](ctx context.Context, w *Window, b Budget, produce func() Task[T]) *Queue[T] {
	q := &Queue[T]{window: w, budget: b, produce: produce, upcoming: produce()}
	q.ctx, q.cancel = context.WithCancel(ctx)
	return q
}

// Next returns the next task's result, or io.EOF after the last. It first starts up to ahead of
// the later tasks, as far as the window and the budget allow.
func (q *Queue[T]) Next(ahead int) (value T, err error) {
	if len(q.started) == 0 {
		if q.upcoming == nil {
			return value, io.EOF
		}
		if err := q.window.admit(q.ctx); err != nil {
			return value, err
		}
		q.start(func() {})
	}
	for q.upcoming != nil && len(q.started) <= ahead && q.budget.take() {
		if !q.window.admitAhead(len(q.started)) {
			<-q.budget
			break
		}
		q.start(func() { <-q.budget })
	}
	select {
	case r := <-q.started[0]:
		q.started = q.started[1:]
		r.release()
		return r.value, r.err
	case <-q.ctx.Done():
		return value, q.ctx.Err()
	}
}

// start runs the upcoming task. Whoever takes its result, or drops it, calls release.
func (q *Queue[T]) start(release func()) {
	task, done, began := q.upcoming, make(chan result[T]), q.window.begin()
	q.upcoming = q.produce()
	q.started = append(q.started, done)
	q.running.Go(func() {
		value, err := task(q.ctx)
		short := err == nil && q.Short != nil && q.Short(value)
		if q.ctx.Err() == nil && !short {
			q.window.end(began, err == nil)
		} else {
			q.window.leave()
		}
		select {
		case done <- result[T]{value, err, release}:
		case <-q.ctx.Done():
			release()
		}
	})
}

// Started returns how many tasks have been started whose results have not been taken.
func (q *Queue[T]) Started() int { return len(q.started) }

// Close cancels the tasks, and waits for them.
func (q *Queue[T]) Close() {
	q.cancel()
	q.running.Wait()
}
