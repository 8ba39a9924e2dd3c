package lab

import (
	"context"
	"errors"
	"strings"
)

// StartUI runs purser ui on the site's socket, and returns its URL, with no slash at the end.
func (s *Site) StartUI(ctx context.Context) (_ *Process, url string, err error) {
	ui, err := Spawn(s.Path("ui.log"), s.Lab.Purser, "ui", "--server", s.Address())
	if err != nil {
		return nil, "", err
	}
	err = ui.Until(ctx, func() error {
		var printed bool
		if url, _, printed = strings.Cut(ui.Output(), "/\n"); !printed {
			return errors.New("purser ui has printed no URL")
		}
		return nil
	})
	return ui, url, err
}
