"""What the page may ask of a project. `frontend/src/workbench/replies.ts` has the types of the replies."""
