package bundles

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/singleflight"
)

// cachedContents is how many packed bundles stay in memory.
const cachedContents = 4

// A contentCache holds the contents that were read last, because every target of a push asks for
// the same one at once. The value of a key never changes.
type contentCache struct {
	reads singleflight.Group

	mu     sync.Mutex
	latest []cachedContent // The newest is first.
}

type cachedContent struct {
	key    string
	packed []byte
}

func (c *contentCache) get(key string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cached := range c.latest {
		if cached.key == key {
			return cached.packed
		}
	}
	return nil
}

func (c *contentCache) add(key string, packed []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest = slices.Insert(c.latest[:min(len(c.latest), cachedContents-1)], 0, cachedContent{key, packed})
}

// content returns a packed bundle, which must not be changed.
func (s *Service) content(ctx context.Context, key string) ([]byte, error) {
	if packed := s.cache.get(key); packed != nil {
		return packed, nil
	}
	read, err, _ := s.cache.reads.Do(key, func() (any, error) {
		e, err := s.contents.GetFixed(ctx, key)
		if err == nil {
			s.cache.add(key, e.Value)
		}
		return e.Value, err
	})
	packed, _ := read.([]byte)
	return packed, err
}
