package config

// MemoryBudget is how the process divides its memory, in bytes.
type MemoryBudget struct {
	// Entries holds fragments and populations, and Replies whole replies. Together they are --memory.
	Entries, Replies int
	// Entry is the most that one fragment or population may take, so that no single one flushes the others.
	Entry int
	// Maintained is the part of Entries that background builds may fill. The rest is for what requests bring.
	Maintained int

	// LargeBodies and LargeReplies are shared by the large requests in flight.
	LargeBodies, LargeReplies int
	// Builds is shared by the populations being built that no request depends on.
	Builds int
	// Result caps one result that a request needs whatever its size, such as the values of all peers.
	Result int

	// Process is the size at which the garbage collector starts to work harder.
	Process int
}

// Budget divides --memory, and adds what work in flight may take beside it.
func (c *Config) Budget() MemoryBudget {
	const mebibyte = 1 << 20
	replies := int(c.Memory) / 4
	entries := int(c.Memory) - replies
	return MemoryBudget{
		Entries:      entries,
		Replies:      replies,
		Entry:        entries / 12,
		Maintained:   entries * 7 / 8,
		LargeBodies:  32 * mebibyte,
		LargeReplies: 48 * mebibyte,
		Builds:       96 * mebibyte,
		Result:       64 * mebibyte,
		Process:      int(c.Memory) + 112*mebibyte,
	}
}
