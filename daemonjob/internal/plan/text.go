package plan

import (
	"strings"

	"nodekit.dev/nodekit/internal/wording"
)

const (
	// MaxOutput is the most bytes of output in a result.
	MaxOutput  = 2048
	maxMessage = 600
)

// Tail returns the last lines of a program's output as text, within MaxOutput.
func Tail(output string, lines int64) string {
	output = output[max(0, len(output)-MaxOutput):]
	output = strings.TrimRight(strings.ReplaceAll(strings.ToValidUTF8(output, "?"), "\x00", "?"), "\r\n")
	all := strings.Split(output, "\n")
	return strings.Join(all[max(0, len(all)-int(lines)):], "\n")
}

func clip(message string) string { return wording.ClipTo(message, maxMessage) }
