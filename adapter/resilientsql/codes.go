package resilientsql

import (
	"reflect"
	"strings"
)

// classOfCode judges err by the code that it holds itself. With none it is unrelated.
func classOfCode(err error) class {
	if e, ok := err.(interface{ SQLState() string }); ok {
		return classOfState(e.SQLState())
	}
	if number, state, ok := mysqlCode(err); ok {
		return classOfMySQL(number, state)
	}
	if code, ok := sqliteCode(err); ok {
		return classOfSQLite(code)
	}
	return unrelated
}

// classOfState judges a SQLSTATE, whose first two characters name its group.
func classOfState(state string) class {
	switch state {
	case "40001", // serialization_failure
		"40P01", // deadlock_detected
		"55P03": // lock_not_available
		return conflict
	case "25P03", // idle_in_transaction_session_timeout
		"53300", // too_many_connections
		"57P01", // admin_shutdown
		"57P02", // crash_shutdown
		"57P03", // cannot_connect_now
		"57P05": // idle_session_timeout
		return unavailable
	case "08P01", // protocol_violation, which the same request would cause again
		"25P04", // transaction_timeout, which can end a session as it commits
		"40003": // statement_completion_unknown
		return failed
	}
	if len(state) != stateLength {
		return failed
	}
	switch state[:2] {
	case "08": // connection exception
		return unavailable
	case "53", // insufficient resources
		"57", // operator intervention
		"58", // system error
		"70", // interrupted, in MySQL
		"HY", // general error, in MySQL
		"XX": // internal error
		return failed
	}
	return refused
}

const stateLength = 5

// classOfMySQL judges by number the errors whose SQLSTATE is too general, misleading or missing.
func classOfMySQL(number uint64, state string) class {
	switch number {
	case 1020, // ER_CHECKREAD, a conflict under snapshot isolation
		1205, // ER_LOCK_WAIT_TIMEOUT
		1213, // ER_LOCK_DEADLOCK
		3572: // ER_LOCK_NOWAIT
		return conflict
	case 1040, // ER_CON_COUNT_ERROR
		1053, // ER_SERVER_SHUTDOWN
		1203, // ER_TOO_MANY_USER_CONNECTIONS
		1927: // ER_CONNECTION_KILLED
		return unavailable
	case 1153, // ER_NET_PACKET_TOO_LARGE
		1364, // ER_NO_DEFAULT_FOR_FIELD
		1366, // ER_TRUNCATED_WRONG_VALUE_FOR_FIELD
		3819: // ER_CHECK_CONSTRAINT_VIOLATED
		return refused
	}
	return classOfState(state)
}

func classOfSQLite(code int64) class {
	const primary = 0xff // An extended code, such as SQLITE_BUSY_SNAPSHOT, has its primary one in the low byte.
	switch code & primary {
	case 5, // SQLITE_BUSY
		6: // SQLITE_LOCKED
		return conflict
	case 1, // SQLITE_ERROR
		3,  // SQLITE_PERM
		8,  // SQLITE_READONLY
		18, // SQLITE_TOOBIG
		19, // SQLITE_CONSTRAINT
		20, // SQLITE_MISMATCH
		23, // SQLITE_AUTH
		25: // SQLITE_RANGE
		return refused
	}
	return failed
}

// mysqlCode reads the fields of go-sql-driver's error, which has no methods for them.
func mysqlCode(err error) (number uint64, state string, ok bool) {
	n, s := field(err, "Number"), field(err, "SQLState")
	if !n.CanUint() || !s.IsValid() || s.Type() != reflect.TypeFor[[stateLength]byte]() {
		return 0, "", false
	}
	text := s.Interface().([stateLength]byte)
	return n.Uint(), strings.TrimRight(string(text[:]), "\x00"), true
}

// sqliteCode reads the method of modernc's error, or the field of mattn's. Many other errors have a
// Code, so the type's name must say whose it is.
func sqliteCode(err error) (code int64, ok bool) {
	if !strings.Contains(reflect.TypeOf(err).String(), "sqlite") {
		return 0, false
	}
	if e, ok := err.(interface{ Code() int }); ok {
		return int64(e.Code()), true
	}
	if f := field(err, "Code"); f.CanInt() {
		return f.Int(), true
	}
	return 0, false
}

// field returns a field of the struct that err is or points to, or else the zero Value.
func field(err error, name string) reflect.Value {
	v := reflect.Indirect(reflect.ValueOf(err))
	if v.Kind() != reflect.Struct {
		return reflect.Value{}
	}
	f, ok := v.Type().FieldByName(name)
	if !ok {
		return reflect.Value{}
	}
	value, _ := v.FieldByIndexErr(f.Index) // It is zero behind a nil embedded pointer.
	return value
}
