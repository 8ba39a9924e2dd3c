package trust

import "sync"

// memoSize has room for the certificates of all classes that are at work at one time.
const memoSize = 256

// memo keeps the recent results of a pure function. Each snapshot has the same few certificates
// again, and parsing and verifying them would be most of its work.
type memo[K comparable, V any] struct {
	mu            sync.Mutex
	recent, older map[K]V
}

func (m *memo[K, V]) get(key K, compute func() V) V {
	m.mu.Lock()
	value, recent := m.recent[key]
	older, found := m.older[key]
	m.mu.Unlock()
	switch {
	case recent:
		return value
	case found:
		value = older
	default:
		value = compute()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recent == nil || len(m.recent) >= memoSize {
		m.older, m.recent = m.recent, map[K]V{}
	}
	m.recent[key] = value
	return value
}
