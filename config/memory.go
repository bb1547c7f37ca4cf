package config

import "github.com/KimMachineGun/automemlimit/memlimit"

const (
	mebibyte = 1 << 20
	// Beside --memory, work in flight and the runtime get usualBeside. In a smaller container they get what it has, but leastBeside at least.
	usualBeside = 384 * mebibyte
	leastBeside = 192 * mebibyte
)

// MemoryBudget is how the process divides its memory, in bytes.
type MemoryBudget struct {
	// Entries holds fragments and populations, and Replies whole replies. Together they are --memory, if the container has room for that.
	Entries, Replies int
	// Entry is the most that one fragment or population may take, so that no single one flushes the others.
	Entry int
	// Maintained is the part of Entries that background builds may fill. The rest is for what requests bring.
	Maintained int

	// Work is shared by the requests in flight, and Overdraft is for the one at a time that needs more.
	Work, Overdraft int
	// Builds is shared by the populations that our SQL is building and that no request depends on.
	Builds int
	// Result caps one result that a request needs whatever its size, such as the values of all peers.
	Result int

	// Calm is the size at which the garbage collector starts to work harder while little is in flight. That never passes Ceiling.
	Calm, Ceiling int
}

// Budget divides the container's memory.
func (c *Config) Budget() MemoryBudget {
	limit, err := memlimit.FromCgroup()
	if err != nil {
		return c.budgetWithin(int(c.Memory) + usualBeside)
	}
	return c.budgetWithin(int(limit))
}

func (c *Config) budgetWithin(limit int) MemoryBudget {
	kept := min(int(c.Memory), max(limit-leastBeside, limit/4))
	beside := min(limit-kept, 4*usualBeside)
	replies := kept / 4
	entries := kept - replies
	return MemoryBudget{
		Entries:    entries,
		Replies:    replies,
		Entry:      entries / 12,
		Maintained: entries * 7 / 8,
		Work:       beside / 4,
		Overdraft:  beside * 3 / 8,
		Builds:     beside / 8,
		Result:     beside / 6,
		Calm:       kept + min(112*mebibyte, beside/2),
		Ceiling:    kept + beside*3/4,
	}
}
