"""The store's format. Version N is what the first N migrations leave; a released one is never edited."""

# Format 2 only counted, by repository, the threads that live searches added. Those searches also read private
# repositories, so such a thread counts as private until its tracker says otherwise.
_LEFT_BY_LIVE_SEARCHES = """repo IN (
    SELECT kept.name FROM records AS kept
    WHERE kept.topic = 'live'
    AND CAST(kept.value AS INTEGER) >= (SELECT count(*) FROM main.threads AS held WHERE held.repo = kept.name)
    AND NOT EXISTS (SELECT 1 FROM records WHERE topic = 'sync' AND name LIKE '%/' || kept.name)
)"""
_KIND = "CASE WHEN json_valid(value) THEN json_extract(value, '$.kind') END"

MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE threads (
            key INTEGER PRIMARY KEY AUTOINCREMENT,
            digest INTEGER NOT NULL,  -- of all content, so that the index can tell what changed
            id TEXT NOT NULL UNIQUE COLLATE NOCASE,
            repo TEXT COLLATE NOCASE,
            number,
            kind TEXT NOT NULL,
            url TEXT,
            author TEXT,
            association TEXT,
            state TEXT,
            state_reason TEXT,
            created_at TEXT,
            updated_at TEXT,
            closed_at TEXT,
            closed_by TEXT,
            duplicate_of TEXT,
            fix_url TEXT,
            comment_count INTEGER,
            labels TEXT NOT NULL,  -- JSON
            reactions TEXT NOT NULL,  -- JSON
            title TEXT NOT NULL,
            body TEXT NOT NULL
        )""",
        "CREATE INDEX threads_by_digest ON threads (key, digest)",
        "CREATE INDEX threads_by_repo ON threads (repo, number, id)",
        "CREATE INDEX threads_by_url ON threads (url)",
        """CREATE TABLE comments (
            thread INTEGER NOT NULL REFERENCES threads ON DELETE CASCADE,
            position INTEGER NOT NULL,
            id TEXT,
            url TEXT,
            author TEXT,
            association TEXT,
            created_at TEXT,
            updated_at TEXT,
            reply_to TEXT,
            is_bot INTEGER NOT NULL,
            accepted INTEGER NOT NULL,
            pinned INTEGER NOT NULL,
            hidden TEXT,
            reactions TEXT NOT NULL,  -- JSON
            body TEXT NOT NULL,
            PRIMARY KEY (thread, position)
        )""",
        # A sum over all threads, so that a search can tell at once whether its index is current.
        "CREATE TABLE checksum (value INTEGER NOT NULL)",
        "INSERT INTO checksum VALUES (0)",
        """CREATE TRIGGER thread_added AFTER INSERT ON threads BEGIN
            UPDATE checksum SET value = value + (new.digest >> 36) * (new.key % 1021 + 1);
        END""",
        """CREATE TRIGGER thread_deleted AFTER DELETE ON threads BEGIN
            UPDATE checksum SET value = value - (old.digest >> 36) * (old.key % 1021 + 1);
        END""",
        # Thread ids and repositories that the user removed.
        "CREATE TABLE removed (name TEXT PRIMARY KEY COLLATE NOCASE)",
        # Sync cursors, the bot's posts, tuned weights: JSON by topic and name.
        "CREATE TABLE records (topic TEXT, name TEXT COLLATE NOCASE, value TEXT NOT NULL, PRIMARY KEY (topic, name))",
    ],
    [
        # Apart from `threads`, so that no newer copy of a thread can erase one, and the index need not change.
        """CREATE TABLE corrections (
            id TEXT PRIMARY KEY COLLATE NOCASE,  -- the thread's
            made_at TEXT,
            pulled INTEGER NOT NULL,  -- it came in a pack, and gives way to the user's own
            value TEXT  -- JSON; NULL after a reset, so that an older export does not bring it back
        )""",
    ],
    [
        "ALTER TABLE threads ADD COLUMN private INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE threads ADD COLUMN live INTEGER NOT NULL DEFAULT 0",
        f"UPDATE threads SET private = 1, live = 1 WHERE {_LEFT_BY_LIVE_SEARCHES}",
        "CREATE INDEX private_threads ON threads (repo) WHERE private",
        # The latest writes, so that a build need not look at every thread.
        """CREATE TABLE changes (
            number INTEGER PRIMARY KEY,
            stamp INTEGER NOT NULL DEFAULT (random()),  -- tells this store's entry from that of a copy or a backup
            key INTEGER,  -- the thread's
            erased INTEGER NOT NULL DEFAULT 0  -- whether text was taken away
        )""",
        "INSERT INTO changes (number) VALUES (1)",
        # Corrections that are no longer in force.
        """CREATE TABLE earlier_corrections (
            number INTEGER PRIMARY KEY,
            id TEXT NOT NULL COLLATE NOCASE,  -- the thread's
            question TEXT,  -- once the thread has left: a hash by which to know it, should it come back
            waits INTEGER NOT NULL DEFAULT 0,  -- it was in force when the thread left, and returns with it
            pulled INTEGER NOT NULL,
            value TEXT NOT NULL  -- JSON
        )""",
        "CREATE INDEX earlier_corrections_by_id ON earlier_corrections (id)",
        # Format 2 kept the corrections of deleted threads, and a chosen comment as it read when it was chosen.
        f"""INSERT INTO earlier_corrections (id, question, pulled, value)
            SELECT id, '', pulled, value FROM corrections
            WHERE {_KIND} = 'text' AND id NOT IN (SELECT id FROM threads)""",
        "DELETE FROM corrections WHERE id NOT IN (SELECT id FROM threads)",
        f"""UPDATE corrections SET value = (
            SELECT json_set(corrections.value, '$.comment.body', comments.body)
            FROM threads JOIN comments ON comments.thread = threads.key
            WHERE threads.id = corrections.id AND trim(comments.body) != '' AND (
                comments.id = json_extract(corrections.value, '$.comment.id')
                OR comments.url = json_extract(corrections.value, '$.comment.url')
                OR comments.body = json_extract(corrections.value, '$.comment.body')
            )
        ) WHERE {_KIND} = 'comment'""",
        # The questions that a page was split into had the kind of the page.
        """UPDATE threads SET kind = 'faq' WHERE kind = 'page' AND id LIKE '%#%' AND id IN (
            SELECT question.value FROM records, json_each(records.value, '$.ids') AS question
            WHERE topic = 'page questions' AND json_valid(records.value)
        )""",
        # A thread without a tracker's address is found again by its text, and no longer through records.
        "CREATE INDEX threads_by_title ON threads (title, number)",
        "CREATE INDEX threads_by_body ON threads (length(body), substr(body, -40)) WHERE number IS NULL",
        "CREATE INDEX answers_by_body ON comments (length(body), substr(body, -40)) WHERE accepted",
        "DELETE FROM records WHERE topic IN ('row id', 'live')",
        # A file may now have been imported for several repositories, and so stand for a list of pages.
        """UPDATE records SET value = '[' || value || ']' WHERE topic = 'page id' AND value LIKE '"%' """,
        # Comments without their issue were not kept, so the next build reads their files again.
        """DELETE FROM records WHERE topic = 'dropped file' AND value LIKE '%"orphans": true%' """,
        # What this home's packs are known by, so that a later one can update an earlier one's pages.
        "INSERT INTO records VALUES ('store', 'name', json_quote(lower(hex(randomblob(12)))))",
    ],
]

# A store on a full or read-only disk cannot be upgraded. For each older format, these statements make temporary
# stand-ins for what it lacks, so that the same queries read it.
_LACKING_IN_2 = [
    f"""CREATE TEMP VIEW threads AS
        SELECT *, {_LEFT_BY_LIVE_SEARCHES} AS private, {_LEFT_BY_LIVE_SEARCHES} AS live FROM main.threads""",
    "CREATE TEMP TABLE changes (number, stamp, key, erased)",
    "CREATE TEMP TABLE earlier_corrections (number, id, question, waits, pulled, value)",
]
STAND_INS = {1: [*_LACKING_IN_2, "CREATE TEMP TABLE corrections (id, made_at, pulled, value)"], 2: _LACKING_IN_2}
