package words

import (
	"errors"
	"time"
)

// ParseTime reads a time as people give it: in RFC 3339, as a date in UTC, or as a duration before now.
func ParseTime(value string, now time.Time) (time.Time, error) {
	if ago, err := time.ParseDuration(value); err == nil && ago > 0 {
		return now.Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, value); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("use a time with its zone such as 2030-01-31T09:00:00Z, " +
		"a date, or a duration ago such as 24h")
}
