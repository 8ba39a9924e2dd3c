package leak

import "testing"

// finder is Find for a named case. Through it, the browser's reader gets the same files.
type finder func(name, file, dir string) []Credential

var corpus = map[string]func(*testing.T, finder){
	"FilesAsPeopleHaveThem":              filesAsPeopleHaveThem,
	"NoCredentialHidesAnother":           noCredentialHidesAnother,
	"EachLogInEachEncoding":              eachLogInEachEncoding,
	"EachEndingOfABlockInEachLog":        eachEndingOfABlockInEachLog,
	"AKubeconfigThatATerminalFolded":     aKubeconfigThatATerminalFolded,
	"LinesOfTheSameWidthThatDoNotBelong": linesOfTheSameWidthThatDoNotBelong,
	"WhatCannotBeReadIsNamedWithItsLine": whatCannotBeReadIsNamedWithItsLine,
	"NoLostLineHidesACertificate":        noLostLineHidesACertificate,
	"KeysOfEachKind":                     keysOfEachKind,
	"TokensOfEachKind":                   tokensOfEachKind,
	"KubeconfigsInOtherStyles":           kubeconfigsInOtherStyles,
	"OrdinaryFiles":                      ordinaryFiles,
}

func TestFind(t *testing.T) {
	for name, cases := range corpus {
		t.Run(name, func(t *testing.T) {
			cases(t, func(_, file, dir string) []Credential { return Find([]byte(file), dir) })
		})
	}
}
