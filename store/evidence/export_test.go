package evidence

// QuickJSON opens the short cut to its fuzz test.
func QuickJSON(data []byte) ([]byte, bool) { return recordLayout.appendMessage(nil, data) }
