"""The saved forms of audits."""

from typing import Any

from demur.distributed.folder import ClusterAudit
from demur.distributed.partitions import Partitions
from demur.store.audit_state import Audit, Source
from demur.store.record import Form
from demur.store.records.reflected import reflected

FORMS: list[Form[Any]] = [
    reflected("audit", Audit),
    reflected("audit-source", Source),
    reflected("cluster-audit", ClusterAudit),
    reflected("partitions", Partitions),
]
