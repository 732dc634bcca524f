"""The GraphQL queries. A field in `OPTIONAL_FIELDS` stands alone on its lines, so that it can be taken out."""

# Older Enterprise Servers lack some of these.
OPTIONAL_FIELDS = (
    "closedByPullRequestsReferences",
    "duplicateOf",
    "hasDiscussionsEnabled",
    "isPinned",
    "stateReason",
)

_POST = """
  url body authorAssociation createdAt updatedAt
  author { __typename login }
  reactionGroups { content reactors { totalCount } }
"""
_MORE = "pageInfo { hasNextPage endCursor }"
_THREAD = f"""
  {_POST} number title closedAt
  stateReason
  labels(first: 100) {{ nodes {{ name }} }}
"""
_ISSUE_COMMENTS = f"""
  totalCount {_MORE}
  nodes {{
    {_POST} id isMinimized minimizedReason
    isPinned
  }}
"""
_SIDES = "canonical { ... on Issue { url } } duplicate { ... on Issue { url } }"
_ISSUE = f"""
  {_THREAD} state
  duplicateOf {{ url }}
  closedByPullRequestsReferences(first: 10, includeClosedPrs: true) {{ nodes {{ url merged }} }}
  timelineItems(last: 50, itemTypes: [CLOSED_EVENT, MARKED_AS_DUPLICATE_EVENT, UNMARKED_AS_DUPLICATE_EVENT]) {{
    nodes {{
      __typename
      ... on ClosedEvent {{
        actor {{ login }}
        closer {{ __typename ... on PullRequest {{ url }} ... on Commit {{ url }} }}
        duplicateOf {{ ... on Issue {{ url }} ... on PullRequest {{ url }} }}
      }}
      ... on MarkedAsDuplicateEvent {{ {_SIDES} }}
      ... on UnmarkedAsDuplicateEvent {{ {_SIDES} }}
    }}
  }}
  comments(first: $comments) {{ {_ISSUE_COMMENTS} }}
"""
_REPLY = f"{_POST} id isAnswer isMinimized minimizedReason deletedAt upvoteCount"
_REPLIES = f"{_MORE} nodes {{ {_REPLY} }}"
_DISCUSSION_COMMENTS = f"{_MORE} nodes {{ {_REPLY} replies(first: 20) {{ {_REPLIES} }} }}"
_DISCUSSION = f"{_THREAD} closed comments(first: $comments) {{ {_DISCUSSION_COMMENTS} }}"


def _in_repository(variables: str, selection: str) -> str:
    return f"""query($owner: String!, $name: String!{variables}) {{
      repository(owner: $owner, name: $name) {{ {selection} }}
    }}"""


def _issues(variables: str, fields: str) -> str:
    return _in_repository(
        f", $first: Int!, $after: String, $filter: IssueFilters, $order: IssueOrder!{variables}",
        f"""issues(first: $first, after: $after, filterBy: $filter, orderBy: $order) {{
          totalCount {_MORE} nodes {{ {fields} }}
        }}""",
    )


def _discussions(variables: str, fields: str) -> str:
    return _in_repository(
        f", $first: Int!, $after: String{variables}",
        f"""discussions(first: $first, after: $after, orderBy: {{field: UPDATED_AT, direction: DESC}}) {{
          totalCount {_MORE} nodes {{ {fields} }}
        }}""",
    )


ABOUT = _in_repository("", "nameWithOwner url databaseId hasIssuesEnabled\n hasDiscussionsEnabled\n")

# Each of these by the kind of thread.
LIST = {"issue": _issues(", $comments: Int!", _ISSUE), "discussion": _discussions(", $comments: Int!", _DISCUSSION)}
NUMBERS = {"issue": _issues("", "number updatedAt"), "discussion": _discussions("", "number updatedAt")}
ONE = {
    kind: _in_repository(", $number: Int!, $comments: Int!", f"{kind}(number: $number) {{ {fields} }}")
    for kind, fields in (("issue", _ISSUE), ("discussion", _DISCUSSION))
}
MORE_COMMENTS = {
    kind: _in_repository(
        ", $number: Int!, $first: Int!, $after: String",
        f"{kind}(number: $number) {{ comments(first: $first, after: $after) {{ {fields} }} }}",
    )
    for kind, fields in (("issue", _ISSUE_COMMENTS), ("discussion", _DISCUSSION_COMMENTS))
}

MORE_REPLIES = f"""query($id: ID!, $first: Int!, $after: String) {{
  node(id: $id) {{ ... on DiscussionComment {{ replies(first: $first, after: $after) {{ {_REPLIES} }} }} }}
}}"""
