"""The schema as it is now. Change it together with a new file in `migrations/versions`."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()

# Literals, since a database does not match a statement's parameters with a partial index.
QUEUED = text("status = 'queued'")
RUNNING = text("status = 'running'")
_IS_ROW = text("batch_id IS NOT NULL")

# Times are Unix seconds, and documents are JSON text. A batch has a `holder` while that server is storing it.
batches = Table(
    "batches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("fingerprint", Text),
    Column("created_at", Double, nullable=False),
    Column("holder", Text),
)

# A row of a batch is a job with a `batch_id`. A job is `running` exactly when a server is its `holder`.
jobs = Table(
    "jobs",
    metadata,
    Column("position", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("owner", Text, nullable=False),
    Column("idempotency_key", Text, unique=True),
    Column("fingerprint", Text),
    Column("batch_id", Text, ForeignKey("batches.id", ondelete="CASCADE")),
    Column("status", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("origin", Text),
    Column("progress", Text),
    Column("error", Text),
    Column("result", Text),
    Column("request", Text),
    Column("kind", Text, nullable=False, server_default="price"),
    Column("holder", Text),
    Column("parts", Integer),
    Index("jobs_queued", "owner", "batch_id", "position", sqlite_where=QUEUED, postgresql_where=QUEUED),
    Index("jobs_running", "holder", sqlite_where=RUNNING, postgresql_where=RUNNING),
    Index("jobs_by_batch", "batch_id", "position"),
    Index(
        "jobs_tally", "batch_id", "status", "started_at", "finished_at", sqlite_where=_IS_ROW, postgresql_where=_IS_ROW
    ),
    Index("jobs_by_owner", "owner", "batch_id", "position"),
    Index("jobs_by_end", "finished_at"),
)

# The caller's own paths, as a .npy file, until their job ends.
paths = Table(
    "paths",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("npy", LargeBinary, nullable=False),
)

# A result's text is its job's `parts` in order, if it has any, and then the job's `result`. A job that is run again
# writes them anew, under its new `started_at`.
parts = Table(
    "parts",
    metadata,
    Column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("started_at", Double, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("text", Text, nullable=False),
)

# One lease covers all that a server holds, so renewing it is one write however many rows are running.
leases = Table(
    "leases",
    metadata,
    Column("holder", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)
