"""Whether a call needs approval and whether a decision counts: policy, votes and signatures.

The waiting itself is workflow code, in `surefoot.workflows.approvals`.
"""
