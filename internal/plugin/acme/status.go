package acme

// Status is what an issuer writes to protocol.StatusFile. It has no secret.
type Status struct {
	// SettingsIndex is the ModifyIndex of the settings in effect. It is 0 until the issuer has read all its variables.
	SettingsIndex uint64 `json:"settingsIndex"`
	// Error is why the issuer cannot work. IsForbidden is true if the cause is a missing policy.
	Error       string `json:"error,omitempty"`
	IsForbidden bool   `json:"forbidden,omitempty"`
	// Names has the requested names, and the others that still have a certificate. It is sorted.
	Names []NameStatus `json:"names,omitempty"`
}

// A NameStatus is the state of one name of an issuer.
type NameStatus struct {
	Name string `json:"name"`
	// NotAfter is 0 if the name has no certificate.
	NotAfter int64  `json:"notAfter,omitempty"`
	Error    string `json:"error,omitempty"`
}
