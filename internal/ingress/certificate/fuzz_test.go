package certificate

import "testing"

func FuzzParsePEM_CanonicalRoundTrip(f *testing.F) {
	issued := authority.Issue("app.example.com")
	for _, reformat := range formatVariants {
		f.Add(reformat(issued.ChainPEM))
		f.Add(reformat(issued.KeyPEM))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if chain, err := ParseChain(text); err == nil {
			if again, err := ParseChain(chain.PEM); err != nil || again.PEM != chain.PEM || again.Fingerprint != chain.Fingerprint {
				t.Fatalf("got a different chain or error %v from the canonical PEM, expected the same chain", err)
			}
		}
		if key, err := ParseKey(text); err == nil {
			if again, err := ParseKey(key.pem); err != nil || again.pem != key.pem {
				t.Fatalf("got a different key or error %v from the canonical PEM, expected the same key", err)
			}
		}
	})
}
