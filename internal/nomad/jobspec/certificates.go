package jobspec

import "strings"

const (
	// CertificateRoot is the path prefix of every certificate variable.
	CertificateRoot = "ingress/certificates/"
	// CertificateMetadataRoot is the path prefix of every certificate's metadata variable. It is shorter than
	// [CertificateRoot], so every valid certificate name also fits a metadata path. It is not below CertificateRoot,
	// because pools load every variable there.
	CertificateMetadataRoot = "ingress/cert-meta/"
)

// ToCertificateMetadataPath maps a path or prefix below [CertificateRoot] to that of its metadata. It returns false for
// any other path.
func ToCertificateMetadataPath(path string) (string, bool) {
	suffix, ok := strings.CutPrefix(path, CertificateRoot)
	return CertificateMetadataRoot + suffix, ok
}
