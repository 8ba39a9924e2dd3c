package server

import (
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/purser/purser/fsm/admission"
	"github.com/purser/purser/server/internal/config"
)

// rereadFeaturesAfter bounds how long a change to Hive's files goes unseen.
const rereadFeaturesAfter = time.Second

// features follows Hive's three files. It keeps the last good version while one is broken.
type features struct {
	section *config.Admission
	log     zerolog.Logger

	mu      sync.Mutex
	good    admission.Features
	read    time.Time
	problem string
}

func openFeatures(section *config.Admission, log zerolog.Logger) (*features, error) {
	good, err := section.Features()
	return &features{section: section, log: log, good: good, read: time.Now()}, err
}

func (f *features) current() admission.Features {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.read) < rereadFeaturesAfter {
		return f.good
	}
	next, err := f.section.Features()
	switch {
	case err != nil && err.Error() != f.problem:
		f.log.Error().Err(err).Msg("cannot read Hive's files again, so their last good version stays")
	case err == nil && !reflect.DeepEqual(next, f.good):
		f.good = next
		f.log.Info().Msg("Hive's files have changed")
	}
	f.read, f.problem = time.Now(), fmt.Sprint(err)
	return f.good
}
