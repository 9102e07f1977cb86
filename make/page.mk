.PHONY: lint-page test-firefox

PAGE_TOOLS := .tools/page/node_modules
OLDER_PLAYWRIGHT := .tools/playwright

# Checks the types of the report's script, which are in its comments.
lint-page: $(PAGE_TOOLS)
	$(PAGE_TOOLS)/.bin/tsc --noEmit --strict --allowJs --checkJs --noUnusedLocals --skipLibCheck \
		--target es2024 --module es2022 src/corefit/planner/report/script/*.js

test-firefox: $(READY) $(PAGE_TOOLS) $(OLDER_PLAYWRIGHT)
	PYTHONPATH=$(OLDER_PLAYWRIGHT) REPORT_BROWSER=firefox-esr \
		$(VENV)/bin/pytest -q tests/planner/report

# The Playwright of constraints.txt starts with a command that Firefox ESR 153 does not know.
$(OLDER_PLAYWRIGHT): | $(READY)
	$(VENV)/bin/pip install -q --target $@ playwright==1.58.0

$(PAGE_TOOLS): make/page.mk
	npm install --silent --no-save --prefix $(@D) typescript@5.9.3 axe-core@4.14.1
	touch $@
