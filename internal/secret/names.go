package secret

import "regexp"

var secretName = regexp.MustCompile(`(?i)secret|password|authorization|api-?key|token$|^credential$`)

// Named reports whether a property's name says that its value is a secret.
func Named(name string) bool { return secretName.MatchString(name) }
