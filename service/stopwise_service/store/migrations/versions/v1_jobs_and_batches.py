"""Jobs, batches and uploaded paths. A migration is history: it never reads `tables.py`, and is never edited."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _submission() -> list[sa.Column[Any]]:
    return [
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
    ]


def upgrade() -> None:
    op.create_table("batches", sa.Column("id", sa.Text, primary_key=True), *_submission())
    op.create_table(
        "jobs",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *_submission(),
        sa.Column("batch_id", sa.Text, sa.ForeignKey("batches.id", ondelete="CASCADE")),
        sa.Column("status", sa.Text, nullable=False),
        *(sa.Column(time, sa.Double) for time in ("started_at", "finished_at")),
        *(sa.Column(document, sa.Text) for document in ("origin", "progress", "error", "result", "request")),
    )
    op.create_index("jobs_by_batch", "jobs", ["batch_id", "position"])
    op.create_index("jobs_by_owner", "jobs", ["owner", "batch_id", "position"])
    op.create_index("jobs_by_end", "jobs", ["finished_at"])
    op.create_table(
        "paths",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("npy", sa.LargeBinary, nullable=False),
    )
