package bundles

import "context"

// These say how many packed bundles and how many deltas stay in memory.
const (
	cachedContents = 4
	cachedDeltas   = 32
)

// content returns a packed bundle, which must not be changed.
func (s *Service) content(ctx context.Context, key string) ([]byte, error) {
	return s.cache.Load(key, func() ([]byte, error) {
		e, err := s.contents.GetFixed(ctx, key)
		return e.Value, err
	})
}
