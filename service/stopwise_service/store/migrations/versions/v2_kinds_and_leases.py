"""A job's kind, the server that holds it, and the servers' leases. Version 1 stored no job as running."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("kind", sa.Text, nullable=False, server_default="price"))
    op.add_column("jobs", sa.Column("holder", sa.Text))
    for status, columns in [("queued", ["owner", "batch_id", "position"]), ("running", ["holder"])]:
        where = sa.text(f"status = '{status}'")
        op.create_index(f"jobs_{status}", "jobs", columns, sqlite_where=where, postgresql_where=where)
    op.create_table(
        "leases", sa.Column("holder", sa.Text, primary_key=True), sa.Column("expires_at", sa.Double, nullable=False)
    )
