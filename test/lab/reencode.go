package lab

import (
	"crypto/elliptic"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"math/big"
	"slices"
)

// Reencoded returns two copies of a certificate that its holder can make without the CA's key: one with trailing
// bytes, and one with the other of the two ECDSA signatures. The CA's key must be on P-256.
func (p Pair) Reencoded() ([]Pair, error) {
	block, _ := pem.Decode(p.Cert)
	if block == nil {
		return nil, errors.New("there is no certificate")
	}
	var cert struct {
		Signed, Algorithm asn1.RawValue
		Signature         asn1.BitString
	}
	var signature struct{ R, S *big.Int }
	var errs [6]error
	_, errs[0] = asn1.Unmarshal(block.Bytes, &cert)
	if _, errs[1] = asn1.Unmarshal(cert.Signature.Bytes, &signature); errs[1] != nil {
		return nil, errs[1]
	}
	var whole asn1.RawValue
	_, errs[2] = asn1.Unmarshal(block.Bytes, &whole)
	whole.Bytes, whole.FullBytes = slices.Concat(whole.Bytes, asn1.NullBytes), nil
	var trailing, flipped []byte
	trailing, errs[3] = asn1.Marshal(whole)
	signature.S.Sub(elliptic.P256().Params().N, signature.S)
	cert.Signature.Bytes, errs[4] = asn1.Marshal(signature)
	cert.Signature.BitLength = 8 * len(cert.Signature.Bytes)
	flipped, errs[5] = asn1.Marshal(cert)
	var copies []Pair
	for _, der := range [][]byte{trailing, flipped} {
		copies = append(copies, Pair{pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: der}), p.Key})
	}
	return copies, errors.Join(errs[:]...)
}
