-- Every machine has a role of its own, in the group {members}. A desk is a machine where operators work.
CREATE SCHEMA gate;
CREATE ROLE {members} NOLOGIN;

CREATE TABLE gate.hosts (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    role name NOT NULL UNIQUE,
    desk boolean NOT NULL,
    revoked boolean NOT NULL DEFAULT false,
    -- The public key of the host's ledger, from the moment that it joins.
    key text,
    -- What the host last said of itself.
    seen timestamptz,
    size bigint,
    root bytea,
    edition integer
) WITH (fillfactor = 50);
CREATE UNIQUE INDEX ON gate.hosts (name) WHERE NOT revoked;

-- `signature` is that of the checkpoint which ends at this entry. `voucher` comes with a body that was masked.
CREATE TABLE gate.entries (
    host integer,
    seq bigint CHECK (seq >= 0),
    body bytea NOT NULL,
    signature bytea NOT NULL,
    voucher bytea,
    PRIMARY KEY (host, seq)
);

-- A change that is no longer held has no `essence` and no texts.
CREATE TABLE gate.held (
    host integer,
    id text COLLATE "C",
    essence text,
    seen text NOT NULL,
    record text NOT NULL,
    texts text NOT NULL,
    PRIMARY KEY (host, id)
);
CREATE INDEX ON gate.held (id);
CREATE INDEX ON gate.held (essence);

CREATE TABLE gate.orders (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    host integer NOT NULL,
    signed text NOT NULL,
    body bytea NOT NULL DEFAULT '',
    answer text,
    message text NOT NULL DEFAULT ''
);
CREATE INDEX ON gate.orders (host) WHERE answer ISNULL;

-- The version is no key, or a forged row could keep the true one out.
CREATE TABLE gate.editions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    version integer NOT NULL,
    signed text NOT NULL,
    texts bytea NOT NULL
);

CREATE FUNCTION gate.me() RETURNS integer LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN (SELECT id FROM gate.hosts WHERE role = session_user AND key NOTNULL AND NOT revoked);

CREATE FUNCTION gate.at_desk() RETURNS boolean LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
RETURN session_user = current_user OR EXISTS (SELECT FROM gate.hosts WHERE id = gate.me() AND desk);

-- The owner's rights are needed for these three alone, so nobody has to keep the owner's password.
CREATE FUNCTION gate.revoke(host text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    gone gate.hosts;
BEGIN
    IF NOT gate.at_desk() THEN RAISE insufficient_privilege; END IF;
    UPDATE gate.hosts SET revoked = true WHERE name = host AND NOT revoked RETURNING * INTO gone;
    IF NOT FOUND THEN RAISE 'No host is named %.', host; END IF;
    IF gone.role = session_user THEN RAISE 'A desk cannot revoke itself.'; END IF;
    EXECUTE format('ALTER ROLE %I NOLOGIN', gone.role);
    DELETE FROM gate.held WHERE held.host = gone.id;
    DELETE FROM gate.hosts WHERE id = gone.id AND key ISNULL;
END $$;

CREATE FUNCTION gate.invite(host text, as_desk boolean, verifier text) RETURNS name LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    login name := 'gate_' || replace(gen_random_uuid()::text, '-', '');
BEGIN
    IF NOT gate.at_desk() THEN RAISE insufficient_privilege; END IF;
    PERFORM gate.revoke(name) FROM gate.hosts WHERE name = host AND key ISNULL;
    INSERT INTO gate.hosts (name, role, desk) VALUES (host, login, as_desk) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RAISE '% has joined already. Revoke it first, or choose another name.', host; END IF;
    EXECUTE format('CREATE ROLE %I LOGIN PASSWORD %L IN ROLE {members}', login, verifier);
    RETURN login;
END $$;

CREATE FUNCTION gate.enrol(ledger text, verifier text) RETURNS void LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE gate.hosts SET key = ledger WHERE role = session_user AND key ISNULL AND NOT revoked;
    IF NOT FOUND THEN RAISE 'This token has been used or withdrawn. Ask for another.'; END IF;
    EXECUTE format('ALTER ROLE %I PASSWORD %L', session_user, verifier);
END $$;

REVOKE ALL ON ALL FUNCTIONS IN SCHEMA gate FROM PUBLIC;
GRANT USAGE ON SCHEMA gate TO {members};
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA gate TO {members};
GRANT SELECT, UPDATE (seen, size, root, edition) ON gate.hosts TO {members};
GRANT SELECT, INSERT ON gate.entries, gate.editions TO {members};
GRANT SELECT, INSERT, UPDATE, DELETE ON gate.held TO {members};
GRANT SELECT, INSERT, UPDATE (body, answer, message) ON gate.orders TO {members};

ALTER TABLE gate.hosts ENABLE ROW LEVEL SECURITY;
ALTER TABLE gate.entries ENABLE ROW LEVEL SECURITY;
ALTER TABLE gate.held ENABLE ROW LEVEL SECURITY;
ALTER TABLE gate.orders ENABLE ROW LEVEL SECURITY;
ALTER TABLE gate.editions ENABLE ROW LEVEL SECURITY;

CREATE POLICY own ON gate.hosts USING (role = session_user AND NOT revoked);
CREATE POLICY own ON gate.entries USING (host = (SELECT gate.me()));
CREATE POLICY own ON gate.held USING (host = (SELECT gate.me()));
CREATE POLICY own ON gate.orders FOR SELECT USING (host = (SELECT gate.me()));
CREATE POLICY answer ON gate.orders FOR UPDATE USING (host = (SELECT gate.me()));
CREATE POLICY invited ON gate.editions FOR SELECT USING (EXISTS (SELECT FROM gate.hosts WHERE role = session_user));

CREATE POLICY desk ON gate.hosts FOR SELECT USING ((SELECT gate.at_desk()));
CREATE POLICY desk ON gate.entries FOR SELECT USING ((SELECT gate.at_desk()));
CREATE POLICY desk ON gate.held FOR SELECT USING ((SELECT gate.at_desk()));
CREATE POLICY desk ON gate.orders FOR SELECT USING ((SELECT gate.at_desk()));
CREATE POLICY send ON gate.orders FOR INSERT WITH CHECK ((SELECT gate.at_desk()));
CREATE POLICY send ON gate.editions FOR INSERT WITH CHECK ((SELECT gate.at_desk()));
