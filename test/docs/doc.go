// Package docs tests that the manual agrees with the source, and that its links resolve.
package docs
